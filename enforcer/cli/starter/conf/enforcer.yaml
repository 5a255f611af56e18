# yaml-language-server: $schema=schemas/config.json
# Where the tables live and how `enforcer run` loads them. Paths are relative to this file.
contracts: contracts
warehouse: ../build/lake
tables:
  customers:
    source: sample/customers.csv
    mode: merge                # by primary key, so a file may be loaded twice
  orders:
    source: sample/orders.csv
    mode: merge
    on_violation: fail         # or quarantine: set the bad rows aside and write the rest
# environments:                # chosen by --env or ENFORCER_ENV
#   prod: {namespace: main.sales}
