# The contracts of the tables in format1.tar.xz. Changing one invalidates the archive.
name: customers
version: 1.0.0
columns:
  customer_id: bigint
  email: {type: string, format: email, pii: true, unique: true}
  country: {type: varchar(2), required: true}
primary_key: [customer_id]
---
name: orders
version: 1.2.0
description: One row for each order.
columns:
  order_id: bigint
  reference: {type: string, required: true, unique: true, pattern: "^R[0-9]+$", min_length: 2, max_length: 12}
  customer_id: {type: bigint, references: customers.customer_id}
  status: {type: string, enum: [placed, shipped]}
  amount: {type: "decimal(12,2)", min: 0, exclusive_max: 1000000}
  discount: {type: double, exclusive_min: -1, max: 1, rules: [{max: 0.5, severity: warn}]}
  day: {type: date, required: true}
  ordered_at: timestamp
  tags: array<string>
  tags[]: {pattern: "^[a-z]+$"}
  address: "struct<city:string>"
  address.city: {required: true}
  prices: "map<string,int>"
  prices[]: {min: 0}
primary_key: [order_id]
unique:
  - {name: one_placed_per_day, columns: [customer_id, day], where: "status = 'placed'"}
checks:
  - {name: not_in_future, expression: ordered_at <= now()}
  - {name: shipped_has_amount, expression: amount > 0, where: "status = 'shipped'"}
  - {name: mostly_same_day, expression: day = to_date(ordered_at), tolerance: 50%}
audits:
  - {name: steady_volume, metric: row_count_ratio, min: 0.01, severity: warn}
  - {name: no_large_total, sql: "SELECT sum(amount) AS total FROM {batch} HAVING total > 5000000"}
partition_by: [day]
---
name: stock
columns:
  sku: string
  quantity: {type: int, min: 0}
  note: string
  lsn: bigint
primary_key: [sku]
---
name: plans
columns:
  customer_id: bigint
  plan: {type: string, enum: [free, paid]}
  changed_at: timestamp
primary_key: [customer_id]
snapshot: {strategy: timestamp, updated_at: changed_at}
---
name: events
columns:
  event_id: string
  size: {type: int, min: 0}
primary_key: [event_id]
---
name: adopted
columns:
  id: bigint
  score: {type: int, min: 0}
primary_key: [id]
---
# Delta 4.5 rejects the CHECK constraints that 0.1.0 installed for this contract.
name: shipments
columns:
  id: bigint
  day: date
  shipped_at: timestamp
  card: string
  items: "array<struct<sku:string,quantity:int>>"
  items[].sku: {required: true}
  items[].quantity: {min: 0}
primary_key: [id]
checks:
  - {name: same_day, expression: day = to_date(shipped_at)}
  - {name: valid_card, expression: luhn_check(card)}
