"""Expressions that call every allowed function, grouped by their result on ROW."""

ROW = {
    "i": ("int", "7"),
    "zero": ("int", "0"),
    "big": ("bigint", "9223372036854775807"),
    "nothing": ("int", "NULL"),
    "x": ("double", "2.5"),
    "f": ("float", "0.1"),
    "s": ("string", "'Ab c'"),
    "ts": ("timestamp", "'2021-03-14T02:30:00.5Z'"),  # 02:30 does not exist in New York on that day
    "wall": ("timestamp_ntz", "'2021-03-14 02:30:00'"),
    "day": ("date", "'2021-03-14'"),
    "list": ("array<int>", "array(1, 2, NULL)"),
    "none": ("array<int>", "NULL"),
    "m": ("map<string,int>", "map('a', 1)"),
}
TRUE = """
length(s) = len(s) AND char_length(s) = character_length(s) AND octet_length(s) * 8 = bit_length(s)
lower(s) = lcase(s) AND upper(s) = ucase(s) AND initcap(s) = 'Ab C' AND soundex('Robert') = 'R163'
trim(' a') = ltrim(' a') AND rtrim('a ') = btrim('xax', 'x') AND trim(BOTH 'x' FROM 'xa') = 'a'
ascii(s) = 65 AND chr(65) = char(65) AND left(s, 1) || right(s, 1) = 'Ac' AND concat(s, i) = 'Ab c7'
substring(s, 2, 1) = 'b' AND substr(s, 4) = 'c' AND substring_index(s, ' ', 1) = split_part(s, ' ', 1)
lpad(s, 5, '-') = '-Ab c' AND rpad(s, 2) = 'Ab' AND replace(s, ' ') = translate(s, ' ', '')
concat_ws('-', s, s) LIKE 'A%-%' AND s ILIKE 'ab%' AND s NOT LIKE 'A!%' ESCAPE '!' AND s NOT RLIKE 'b$'
contains(s, 'b') AND startswith(s, 'A') AND endswith(s, 'c') AND instr(s, 'b') = position('b' IN s)
levenshtein(s, 'Ab') = 2 AND find_in_set('b', 'a,b') = locate('b', s) AND split(s, ' ')[1] = 'c'
rlike(s, 'b') AND regexp(s, 'b') AND regexp_like(s, 'b') AND regexp_count(s, '[a-z]') = 2
regexp_extract(s, '(b)', 1) = 'b' AND regexp_replace(s, 'b.*', '') = 'A' AND luhn_check('18')
length(md5(s)) = 32 AND sha1(s) <> sha2(s, 256) AND hex(s) <> base64(s) AND crc32(s) > 0
get_json_object('{"a": 1}', '$.a') = '1' AND isnull(nothing) AND isnotnull(i) AND NOT isnan(x)
abs(-big - 1) > big AND ceil(x) = ceiling(x) AND floor(x) = bround(x) AND round(x) = 3 AND round(big, -1) > 0
sign(x) = signum(i) AND sqrt(4) = cbrt(8) AND exp(0) = cos(0) AND ln(1) = log10(1) + log2(1) + log(2, 1)
sin(0) + tan(0) + asin(0) + acos(1) + atan(0) + atan2(0, 1) = 0 AND degrees(pi()) = 180 AND radians(0) = 0
pow(2, 2) = power(2, 2) AND hypot(3, 4) = 5 AND i % 4 = mod(i, 4) AND i div 2 = 3 AND i / 2 = 3.5 AND (i & 1) = 1
year(ts) = 2021 AND quarter(ts) = 1 AND month(wall) = 3 AND day(ts) = dayofmonth(day) AND dayofyear(ts) = 73
dayofweek(ts) = 1 AND weekday(ts) = 6 AND weekofyear(ts) = 10 AND unix_date(ts) = 18700
hour(ts) = 2 AND minute(ts) = 30 AND second(ts) = 0 AND hour(wall) = 2 AND extract(SECOND FROM ts) = 0.5
day = to_date(ts) AND day = date(ts) AND day = CAST(ts AS DATE) AND day = to_date('14/03/2021', 'dd/MM/yyyy')
ts > wall AND ts > day AND wall > day AND ts < '2021-03-14 02:31' AND timestamp(wall) = to_timestamp('2021-03-14 02:30')
last_day(ts) = '2021-03-31' AND date_add(day, 1) = day + 1 AND date_sub(ts, 1) = day - 1 AND add_months(day, 1) > day
datediff(ts, day) = date_diff(day, day) AND trunc(ts, 'MM') = date_trunc('month', ts) AND date_part('hour', ts) = 2
from_utc_timestamp(ts, 'Asia/Tokyo') = ts + INTERVAL 9 HOURS
date_trunc('minute', ts) = wall AND date_format(ts, 'dd HH:mm') = '14 02:30' AND CAST(ts AS STRING) LIKE '% 02:30:00.5'
unix_seconds(ts) = unix_timestamp(wall) AND unix_millis(ts) * 1000 = unix_micros(ts)
hour(ts + INTERVAL 1 DAY) = 2 AND hour(ts - INTERVAL 1 MONTH) = 2 AND day + INTERVAL '2 hours 30 minutes' = wall
ts - timestamp(day) < INTERVAL 3 HOURS AND wall - day > INTERVAL 2 HOURS AND day + INTERVAL 1 DAY * i > wall
ts < current_timestamp() AND ts < now() AND day <= current_date
size(list) = cardinality(list) AND array_size(list) = 3 AND size(none) IS NULL AND size(m) = 1
array_distinct(list) = list AND size(array_compact(list)) = 2 AND array_sort(array(2, 1)) = sort_array(array(2, 1))
array_min(list) = 1 AND array_max(flatten(array(list))) = 2 AND array_contains(list, 1) AND arrays_overlap(list, list)
size(array_except(list, list)) = 0 AND array_intersect(list, list) = array_union(list, list)
array_join(map_keys(m), ',') = 'a' AND map_values(m)[0] = m['a'] AND map_contains_key(m, 'a') AND m.b IS NULL
element_at(list, 1) = get(list, 0) AND try_element_at(list, 9) IS NULL AND list[9] IS NULL AND element_at(list, zero) IS NULL
exists(list, n -> n = 2) AND forall(filter(list, n -> n > 1), n -> n = 2) AND transform(list, n -> n + 1)[0] = 2
coalesce(nothing, i) = nvl(nothing, 7) AND ifnull(i, 0) = greatest(i, least(1, 2)) AND nullif(i, 7) IS NULL
if(i > 0, 'y', 'n') = CASE i WHEN 7 THEN 'y' END AND i IS DISTINCT FROM nothing AND nothing <=> NULL AND (i > 0) IS TRUE
i IN (1, 7) AND i NOT BETWEEN 1 AND 2 AND CAST('12' AS INT) = 12 AND '1'::int = 1 AND x > 1e-3 AND -i < 0
zero = 0 OR i / zero > 1
i * 2000000000 > 0 AND pmod(-i, 4) = 1 AND f <= 0.1 AND f IN (0.1, 2) AND f < i AND concat_ws('-', s, i) = 'Ab c-7'
day + 3 - day = 3 AND day + 3 - day > INTERVAL 2 DAYS AND months_between(add_months(day, 2), ts) = 2
timestampdiff(HOUR, day, ts) = 2 AND datediff(day, ts, ts) = 0 AND extract(epoch FROM ts) = unix_seconds(ts)
num_nulls(i, nothing) = 1 AND num_nonnulls(i, s, nothing) = 2 AND ts > '2021-03-14 02:00:00+00'
""".strip().splitlines()
PASS_AS_NULL = [
    "nothing > 0",
    "nothing + 1 > 0",
    "i / nullif(zero, 0) > 1",
    "try_divide(i, zero) > 1",
    "TRY_CAST(s AS INT) > 0",
    "CASE WHEN zero = 0 THEN NULL ELSE i / zero END > 1",
    "(zero <> 0 AND i / zero > 1) OR nothing > 0",
    "size(none) > 0",
]
FAIL = [
    "i / zero > 1",
    "i % zero = 0",
    "big + 1 > 0",
    "CASE WHEN i / zero > 1 THEN false ELSE true END",
    "1 + i / zero + 1 > 0",
    "CAST(s AS INT) > 0",
    "to_date(s) > day",
    "forall(list, n -> 1 / (n - 1) > 0)",
]
EXPRESSIONS = [*TRUE, *PASS_AS_NULL, *FAIL]
