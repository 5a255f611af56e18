# yaml-language-server: $schema=../schemas/contract.json
name: orders
version: 1.0.0
owner: sales-team
description: One row per order.
columns:
  order_id: bigint
  # An order needs its customer, so `enforcer run` loads customers first.
  customer_id: {type: bigint, required: true, references: customers.customer_id}
  status: {type: string, required: true, enum: [placed, shipped, returned]}
  amount: {type: "decimal(12,2)", required: true, min: 0}
  ordered_on: {type: date, required: true}
  shipped_on: date
primary_key: [order_id]
checks:
  # As in SQL, a check that yields NULL passes: an order need not have shipped.
  - {name: shipped_after_order, expression: shipped_on >= ordered_on}
