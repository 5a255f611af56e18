# Both hooks read all the contracts, since references and consumers cross files.
# `args` may name the paths; without any, conf/enforcer.yaml does.
- id: enforcer-lint
  name: lint data contracts
  description: Finds weak and contradictory contracts, and consumers that cannot be served.
  entry: enforcer lint
  language: python
  language_version: python3.15
  files: \.(ya?ml|json|proto|sql)$
  pass_filenames: false
- id: enforcer-diff
  name: check data contracts for breaking changes
  description: Fails on a breaking change since the last commit, unless the major version rose.
  entry: enforcer diff --against HEAD
  language: python
  language_version: python3.15
  always_run: true  # a commit that only deletes a contract has no file to match
  pass_filenames: false
