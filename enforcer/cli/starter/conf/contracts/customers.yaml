# yaml-language-server: $schema=../schemas/contract.json
# What is true of every row. `enforcer explain customers` shows who enforces each rule.
name: customers
version: 1.0.0
owner: sales-team
description: One row per customer.
columns:
  customer_id: bigint          # a bare type is enough
  email: {type: string, required: true, unique: true, format: email, pii: true}  # reports hide pii
  country: {type: varchar(2), pattern: '^[A-Z]{2}$'}
primary_key: [customer_id]
