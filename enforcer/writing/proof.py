"""Proves that a contract's rules can run before any of them reaches a table.

Delta installs checks that then fail every write, and reads an unknown column as NULL.
"""

from collections.abc import Callable, Sequence

from pyspark.sql import DataFrame, SparkSession

from enforcer.contract.types import Array, DataType, Map, Struct
from enforcer.errors import ContractError, Fault
from enforcer.rules.model import RowRule
from enforcer.rules.quoting import cast_type, identifier, literal
from enforcer.rules.terms import MOMENTS
from enforcer.storage.failures import SPARK_ERRORS, Refused, summary
from enforcer.storage.jvm.table import JvmVersion
from enforcer.storage.jvm.transaction import Transaction
from enforcer.storage.staging import Staging


def prove(rules: Sequence[RowRule], attempt: Callable[[list[RowRule]], object]) -> None:
    """Raises ContractError for each rule that `attempt` cannot use. They are tried alone only if need be."""

    def faults(group: list[RowRule]) -> list[Fault]:
        try:
            attempt(group)
        except Refused:
            pass  # it ran
        except SPARK_ERRORS as error:
            if len(group) > 1:
                return faults(group[: len(group) // 2]) + faults(group[len(group) // 2 :])
            if not group or faults([]):
                raise  # no rule is to blame
            return [Fault(f'check "{group[0].name}" cannot be used: {summary(error)}', group[0].place)]
        return []

    if rules and (found := faults(list(rules))):
        raise ContractError(*found)


def prove_in_spark(spark: SparkSession, row: Struct, rules: Sequence[RowRule]) -> None:
    """Evaluates the rules on one made-up row. It takes no Spark job."""
    if rules:
        example = _example(spark, row)
        prove(
            rules, lambda group: example.selectExpr(f"array({', '.join(rule.predicate for rule in group)})").collect()
        )


def prove_in_delta(
    version: JvmVersion, rules: Sequence[RowRule], install: Callable[[Transaction, list[RowRule]], None]
) -> None:
    """Writes one made-up row under the checks, in a transaction that is thrown away."""

    def attempt(group: list[RowRule]) -> None:
        staging = Staging(version)
        install(staging.transaction, group)
        assert staging.transaction.layout is not None
        try:
            staging.write(_example(version.table.work.spark, staging.transaction.layout.row_type))
        finally:
            staging.discard()

    prove(rules, attempt)


def _example(spark: SparkSession, row: Struct) -> DataFrame:
    return spark.sql("VALUES (1)").selectExpr(*(f"{_value(type_)} AS {identifier(name)}" for name, type_ in row.fields))


def _value(type_: DataType) -> str:
    """A value with no NULL in it, so that every part of a rule runs."""
    match type_:
        case Array(element):
            return f"array({_value(element)})"
        case Map(key, element):
            return f"map({_value(key)}, {_value(element)})"
        case Struct(fields):
            return f"named_struct({', '.join(f'{literal(name)}, {_value(member)}' for name, member in fields)})"
    return f"TRY_CAST('{'2031-01-05' if type_.family in MOMENTS else '0'}' AS {cast_type(type_)})"
