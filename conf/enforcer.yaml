# Where the tables live and how they are loaded. Paths are relative to this file.
contracts: contracts
warehouse: ../build/lake
tables:
  pages:
    source: sample/pages.csv
  visits:
    source: sample/visits.jsonl
environments:
  prod:
    namespace: web
