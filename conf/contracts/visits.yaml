name: visits
version: 1.0.0
owner: web-team
description: One row per view of a page.
columns:
  visit_id: bigint
  page_id: {type: bigint, required: true, references: pages.page_id}
  event_time: {type: timestamp, required: true}
  seconds: {type: int, min: 0, description: Time spent on the page.}
  email: {type: string, format: email, pii: true}
primary_key: [visit_id]
checks:
  - {name: not_in_future, expression: event_time <= current_timestamp()}
  - {name: plausible_stay, expression: seconds < 3600, severity: warn}
