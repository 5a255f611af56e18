"""The order of a contract's versions, which may be any text."""

import re


def is_newer(version: str | None, other: str | None) -> bool:
    """False unless both are given."""
    return bool(version and other) and _precedence(str(version)) > _precedence(str(other))


def major(version: str | None) -> int:
    """The number that it begins with, or else 0."""
    found = re.match(r"\s*[vV]?(\d{1,18})", version or "", re.ASCII)
    return int(found[1]) if found else 0


def _precedence(version: str) -> tuple[list[int], bool, list[int]]:
    """1.2 equals 1.2.0, which comes after 1.2.0-rc1."""
    release, preview = (*re.split(r"-(?=[A-Za-z])", version.partition("+")[0], maxsplit=1), "")[:2]
    numbers = [[int(number) for number in re.findall(r"\d{1,99}", text)] for text in (release, preview)]
    return numbers[0] + [0] * (8 - len(numbers[0])), not preview, numbers[1]
