"""Builds SQL predicates for protovalidate's address formats, which differ in details from the native formats.

Groups with unbounded repetition are possessive. Otherwise Java matches them recursively, and long input overflows
the stack.
"""

from enforcer.formats.proto.literals import quote_string
from enforcer.rules.patterns import FORMATS

HEX_DIGIT = "[0-9A-Fa-f]"
_DNS_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_IPV4, _IPV6 = FORMATS["ipv4"][1:-1], FORMATS["ipv6"][1:-1]
_IPV6_WITH_ZONE = rf"{_IPV6}(?:%[\s\S]+)?"
_HOSTNAME = rf"(?=[^:]{{1,253}}\.?(?::|$))(?:{_DNS_LABEL}\.){{0,126}}(?![0-9]+\.?(?::|$)){_DNS_LABEL}\.?"
_PORT = "(?:0|[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
_IP_BY_VERSION = {4: _IPV4, 6: _IPV6_WITH_ZONE}
_PREFIX_BY_VERSION = {4: f"{_IPV4}/(?:[12]?[0-9]|3[0-2])", 6: f"{_IPV6}/(?:[1-9]?[0-9]|1[01][0-9]|12[0-8])"}


def build_utf8_pattern(byte_prefix: str = "") -> str:
    """Return a pattern for one hex-encoded UTF-8 character, with `byte_prefix` before each byte."""
    continuation = f"{byte_prefix}[89AB]{HEX_DIGIT}"
    three_byte_start = f"E0{byte_prefix}[AB]{HEX_DIGIT}|ED{byte_prefix}[89]{HEX_DIGIT}|E[1-9ABCEF]{continuation}"
    four_byte_start = f"F0{byte_prefix}[9AB]{HEX_DIGIT}|F4{byte_prefix}8{HEX_DIGIT}|F[1-3]{continuation}"
    multibyte = f"(?:C[2-9A-F]|D{HEX_DIGIT}|{three_byte_start}|(?:{four_byte_start}){continuation}){continuation}"
    return f"{byte_prefix}(?i:[0-7]{HEX_DIGIT}|{multibyte})"


def build_full_match_sql(value_sql: str, *patterns: str) -> str:
    """Return a predicate that is true if one of `patterns` matches the entire value, or `false` without patterns."""
    if not patterns:
        return "false"
    pattern = "|".join(patterns)
    if len(patterns) > 1:
        pattern = f"(?:{pattern})"
    return f"{value_sql} RLIKE {quote_string(f'^{pattern}$')}"


def build_email_sql(value_sql: str) -> str:
    return build_full_match_sql(value_sql, rf"[A-Za-z0-9.!#$%&'*+/=?^_`{{|}}~-]+@{_DNS_LABEL}(?:\.{_DNS_LABEL})*+")


def build_hostname_sql(value_sql: str) -> str:
    return build_full_match_sql(value_sql, _HOSTNAME)


def _select_ip_versions(version: int) -> list[int]:
    """Return the IP versions that `version` allows. Version 0 allows both."""
    return [candidate for candidate in (4, 6) if version in (0, candidate)]


def build_ip_sql(value_sql: str, version: int = 0) -> str:
    patterns = [_IP_BY_VERSION[ip_version] for ip_version in _select_ip_versions(version)]
    return build_full_match_sql(value_sql, *patterns)


def build_address_sql(value_sql: str) -> str:
    return build_full_match_sql(value_sql, _HOSTNAME, _IPV4, _IPV6_WITH_ZONE)


def build_host_and_port_sql(value_sql: str, is_port_required: bool = True) -> str:
    pattern = rf"(?:{_HOSTNAME}|{_IPV4}|\[{_IPV6_WITH_ZONE}\])(?::{_PORT})"
    if not is_port_required:
        pattern += "?"
    return build_full_match_sql(value_sql, pattern)


def build_uri_sql(value_sql: str, *, allow_relative: bool = False) -> str:
    """Return a predicate for an RFC 3986 URI, with the zone identifiers of RFC 6874."""
    unescaped = "A-Za-z0-9._~!$&'()*+,;="
    percent_encoded = build_utf8_pattern("%")
    zone_id = f"%25(?:[A-Za-z0-9._~-]|{percent_encoded})++"
    host = rf"\[(?:{_IPV6}(?:{zone_id})?|[vV]{HEX_DIGIT}+\.[{unescaped}:-]+)\]|(?:[{unescaped}-]|{percent_encoded})*+"
    path = f"[{unescaped}:@%/-]*"
    query = fragment = f"[{unescaped}:@%/?-]*"
    scheme = "[A-Za-z][A-Za-z0-9+.-]*:"
    if allow_relative:
        scheme = f"(?:{scheme}|(?![^/?#]*:))"
    hier_part = f"(?://(?:[{unescaped}:%-]*@)?(?:{host})(?::[0-9]*)?(?:/{path})?|(?!//){path})"
    pattern = rf"(?!.*%(?!{HEX_DIGIT}{{2}})){scheme}{hier_part}(?:\?{query})?(?:#{fragment})?"
    return build_full_match_sql(value_sql, pattern)


def build_ip_prefix_sql(value_sql: str, version: int = 0, is_strict: bool = False) -> str:
    """Return a predicate for an IP prefix. With `is_strict`, all bits after the prefix length must be zero."""
    patterns = {ip_version: _PREFIX_BY_VERSION[ip_version] for ip_version in _select_ip_versions(version)}
    if not patterns or not is_strict:
        return build_full_match_sql(value_sql, *patterns.values())
    prefix_length = f"TRY_CAST(split_part({value_sql}, '/', 2) AS INT)"
    embedded_ipv4_sql = _build_ipv4_host_bits_sql(value_sql, f"128 - {prefix_length}")
    host_bits_sql = {
        4: _build_ipv4_host_bits_sql(value_sql, f"32 - {prefix_length}"),
        6: f"{_build_ipv6_host_bits_sql(value_sql, prefix_length)} AND "
        f"(NOT contains({value_sql}, '.') OR {embedded_ipv4_sql})",
    }
    return " OR ".join(
        f"({build_full_match_sql(value_sql, pattern)} AND {host_bits_sql[ip_version]})"
        for ip_version, pattern in patterns.items()
    )


def _build_ipv4_host_bits_sql(value_sql: str, bit_count_sql: str) -> str:
    """Return a predicate that is true if the last `bit_count_sql` bits of a dotted-decimal address are zero."""
    pattern = quote_string(r"(\d+)\.(\d+)\.(\d+)\.(\d+)")
    octets = (
        f"TRY_CAST(regexp_extract({value_sql}, {pattern}, {index + 1}) AS DOUBLE) * {256 ** (3 - index)}"
        for index in range(4)
    )
    return f"({' + '.join(octets)}) % power(2, {bit_count_sql}) = 0"


def _build_ipv6_host_bits_sql(value_sql: str, prefix_length: str) -> str:
    """Return a predicate that is true if the hexadecimal groups have only zero bits after `prefix_length`."""
    address = f"regexp_replace(lower(split_part({value_sql}, '/', 1)), '[0-9]+[.].*', '0:0')"
    padded = f"regexp_replace(regexp_replace({address}, '([0-9a-f]+)', '000$1'), '[0-9a-f]*([0-9a-f]{{4}})', '$1')"
    head, tail = (f"replace(split_part({padded}, '::', {index}), ':', '')" for index in (1, 2))
    digits = f"concat({head}, lpad({tail}, 32 - length({head}), '0'))"
    # The prefix length modulo 4 is the number of bits that may be set in the next digit.
    host_digits = f"concat({prefix_length} % 4, ':', substring({digits}, {prefix_length} div 4 + 1))"
    return build_full_match_sql(host_digits, "(?:0:|1:[08]|2:[048c]|3:[02468ace])0*")
