name: airlines
columns:
  carrier: varchar(2)
  name: {type: string, required: true, unique: true}
primary_key: [carrier]
---
name: airports
columns:
  faa: varchar(3)
  name: {type: string, required: true}
  lat: {type: double, min: -90, max: 90}
  lon: {type: double, min: -180, max: 180}
  alt: int
  tz: {type: tinyint, min: -12, max: 14}
  dst: {type: string, enum: [A, N, U]}
  tzone: string
primary_key: [faa]
---
name: planes
columns:
  tailnum: varchar(6)
  year: {type: smallint, min: 1903}
  type: string
  manufacturer: string
  model: string
  engines: {type: tinyint, min: 1}
  seats: {type: smallint, min: 1}
  speed: smallint
  engine: string
primary_key: [tailnum]
