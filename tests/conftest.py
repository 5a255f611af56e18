import os
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, settings

import enforcer
from enforcer.formats.loading import load_contracts
from enforcer.testing.plugin import SMALL_SESSION
from tests.support import CORPUS

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--engine", choices=["staged", "portable", "connect"], default="staged", help="what writes go through"
    )


def pytest_collection_modifyitems(config, items):
    excluded = {"staged": [], "portable": ["staged"], "connect": ["staged", "classic"]}[config.getoption("engine")]
    config.hook.pytest_deselected(items=[item for item in items if any(map(item.get_closest_marker, excluded))])
    items[:] = [item for item in items if not any(map(item.get_closest_marker, excluded))]


def pytest_runtest_setup(item):
    if item.get_closest_marker("corpus") and not CORPUS.is_dir():
        pytest.skip("the public contracts are not beside this checkout")


def fail_if_skipped_in_ci(report):
    """CI installs everything that the tests need, except for the corpus."""
    if report.skipped and os.environ.get("CI") and (CORPUS.is_dir() or "corpus" not in report.keywords):
        report.outcome, report.longrepr = "failed", f"Unexpected skip in CI: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    report = yield
    report.keywords = {}
    return fail_if_skipped_in_ci(report)


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    engine = request.config.getoption("engine")
    chosen = SMALL_SESSION | {"spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("catalog"))}
    if engine == "connect":
        session = connect_session(chosen)
    else:
        session = enforcer.local_session(
            chosen | {"spark.enforcer.writePath": "auto" if engine == "staged" else engine}
        )
    yield session
    session.stop()


def connect_session(chosen):
    from pyspark.sql import SparkSession

    from enforcer.storage.launch import DELTA_SETTINGS, delta_jars

    os.environ["PYSPARK_PYTHON"] = sys.executable
    chosen = chosen | DELTA_SETTINGS | {"spark.jars": ",".join(delta_jars()), "spark.ui.enabled": "false"}
    chosen |= {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.driver.host": "127.0.0.1"}
    return SparkSession.builder.remote(chosen.pop("spark.master")).config(map=chosen).getOrCreate()


@pytest.fixture
def first(request):
    """The version of a table's first write. The portable path creates the table by a commit of its own."""
    return int(request.config.getoption("engine") != "staged")


@pytest.fixture
def contract_file(tmp_path):
    def write(text, name="contracts.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def compiled(contract_file):
    """The first contract in some YAML, compiled."""
    return lambda text: next(iter(load_contracts(contract_file(text))))


@pytest.fixture
def lake_of(spark, contract_file, tmp_path):
    """An Enforcer for some YAML, on this test's warehouse. To save time it keeps no history, unless asked to."""
    return lambda text, **more: enforcer.Enforcer(
        spark, contract_file(text), **{"warehouse": tmp_path / "lake", "history": False, **more}
    )


@pytest.fixture
def table_of(lake_of):
    """The table `t`, for a contract without its name."""
    return lambda text, **more: lake_of("name: t\n" + textwrap.dedent(text), **more).table("t")
