name: pages
version: 1.0.0
owner: web-team
description: One row per page of the site.
columns:
  page_id: bigint
  path: {type: varchar(200), required: true, unique: true, pattern: '^/'}
  section: {type: string, required: true, enum: [home, shop, help]}
primary_key: [page_id]
