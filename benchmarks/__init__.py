"""Times the enforcer beside a plain append, hand-written checks and other tools. See docs/performance.md."""
