"""The pytest fixtures. Every test run imports this, so Spark is imported only when a test asks for it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

import enforcer

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from enforcer.formats.loading import Contracts

# For a few rows, compiling and optimising cost more than they save.
SMALL_SESSION = {
    "spark.master": "local[2]",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.cache.maxEntries": "2000",
    "spark.sql.session.timeZone": "UTC",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=512m",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("enforcer_contracts", "contract files or folders for the fixture `lake`", type="paths")
    parser.addini("enforcer_dialect", "that of the SQL in dbt, ODCS and DCS contracts")
    parser.addini("enforcer_validators", "the modules that contracts may name", type="args")
    parser.addini("enforcer_history", "whether `lake` records its runs", type="bool", default=False)


@pytest.fixture(scope="session")
def enforcer_spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    """A local session with Delta, tuned for small tests. One that is running already is used as it is."""
    from pyspark.sql import SparkSession

    if running := SparkSession.getActiveSession():
        yield running
        return
    spark = enforcer.local_session(SMALL_SESSION | {"spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("catalog"))})
    yield spark
    spark.stop()


@pytest.fixture(scope="session")
def enforcer_contracts(pytestconfig: pytest.Config) -> Contracts:
    """Those that the ini option names, read once."""
    from enforcer.formats.loading import load_contracts

    if not (paths := pytestconfig.getini("enforcer_contracts")):
        pytest.fail("The fixture lake needs the ini option enforcer_contracts, such as conf/contracts.", pytrace=False)
    try:
        return load_contracts(paths, dialect=pytestconfig.getini("enforcer_dialect") or None)
    except enforcer.ContractError as error:
        message = str(error)
    pytest.fail(message, pytrace=False)


@pytest.fixture
def lake(
    enforcer_contracts: Contracts,
    enforcer_spark: SparkSession,
    pytestconfig: pytest.Config,
    tmp_path_factory: pytest.TempPathFactory,
) -> enforcer.Enforcer:
    """An Enforcer whose tables all lie in an empty warehouse, wherever their contracts say that they live."""
    return enforcer.Enforcer(
        enforcer_spark,
        enforcer_contracts,
        tmp_path_factory.mktemp("lake"),
        validators=pytestconfig.getini("enforcer_validators"),
        history=pytestconfig.getini("enforcer_history"),
    )
