"""Calls Scala from Python."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pyspark import SparkContext

_defaulted: dict[tuple[str, str], list[int]] = {}


@cache
def _lookup(jvm: Any, name: str) -> Any:
    return getattr(jvm, name)


def java(name: str) -> Any:
    """A class."""
    return _lookup(SparkContext._jvm, name)


def companion(name: str) -> Any:
    """A Scala `object`."""
    return getattr(java(f"{name}$"), "MODULE$")


def option(value: object) -> Any:
    return java("scala.Option").apply(value)


def seq(items: list[Any]) -> Any:
    return java("org.apache.spark.api.python.PythonUtils").toSeq(items)


def joined(sequences: list[Any]) -> Any:
    items = java("java.util.ArrayList")()
    for sequence in sequences:
        items.addAll(java("scala.jdk.javaapi.CollectionConverters").asJava(sequence))
    return seq(items)


def mapping(items: Mapping[str, object]) -> Any:
    return java("org.apache.spark.api.python.PythonUtils").toScalaMap(dict(items))


def with_defaults(target: Any, method: str, *leading: object, at: Mapping[int, object] | None = None) -> list[object]:
    """A method's arguments: the leading ones, then Scala's defaults, except `at` these places (from 1).

    Delta adds parameters with defaults from release to release.
    """
    prefix = f"{method}$default$"
    key = (target.getClass().getName(), prefix)
    if key not in _defaulted:
        _defaulted[key] = sorted(int(name[len(prefix) :]) for name in dir(target) if name.startswith(prefix))
    rest = [place for place in _defaulted[key] if place > len(leading)]
    return [*leading, *(at[n] if at and n in at else getattr(target, f"{prefix}{n}")() for n in rest)]


def call(target: Any, method: str, *leading: object, at: Mapping[int, object] | None = None) -> Any:
    return getattr(target, method)(*with_defaults(target, method, *leading, at=at))


def new(name: str, *leading: object, at: Mapping[int, object] | None = None) -> Any:
    constructor = "$lessinit$greater"
    return java(name)(*with_defaults(companion(name), constructor, *leading, at=at))
