# Each test adds a key and the references to airports and planes.
name: flights
timezone: America/New_York
columns:
  year: {type: smallint, required: true}
  month: {type: tinyint, required: true, min: 1, max: 12}
  day: {type: tinyint, required: true, min: 1, max: 31}
  dep_time: smallint
  sched_dep_time: smallint
  dep_delay: smallint
  arr_time: smallint
  sched_arr_time: smallint
  arr_delay: smallint
  carrier: {type: varchar(2), references: airlines.carrier}
  flight: smallint
  tailnum: varchar(6)
  origin: {type: varchar(3), required: true, references: airports.faa}
  dest: {type: varchar(3), required: true}
  air_time: smallint
  distance: {type: smallint, exclusive_min: 0}
  hour: {type: tinyint, check: hour = hour(time_hour)}
  minute: tinyint
  time_hour: timestamp
