"""Starts a Spark session that has Delta, without the resolver's and the JVM's chatter."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlparse

import pyspark
from filelock import FileLock
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from enforcer.errors import EnforcerError

DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
_LOCAL_SETTINGS = {
    "spark.master": "local[*]",
    "spark.app.name": "enforcer",
    "spark.driver.memory": "2g",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}
# Forty times the JVM's thresholds: loops over rows still reach its optimising compiler, and start-up code does not.
_ONE_COMMAND = {
    "spark.driver.extraJavaOptions": "-XX:Tier4InvocationThreshold=200000 -XX:Tier4MinInvocationThreshold=24000 "
    "-XX:Tier4CompileThreshold=600000 -XX:Tier4BackEdgeThreshold=1600000"
}
_QUIET_LOGGING = Path(__file__).with_name("quiet.properties")


def delta_coordinate(spark_version: str, delta_version: str) -> str:
    """The Maven coordinate of Delta's jars for these versions."""
    spark = ".".join(spark_version.split(".")[:2])
    return f"io.delta:delta-spark_{spark}_2.13:{delta_version}"


def installed_coordinate() -> str:
    """The Maven coordinate that matches the installed pyspark and delta-spark."""
    return delta_coordinate(pyspark.__version__, metadata.version("delta-spark"))


def delta_jars() -> list[str]:
    """Delta's jars on local disk. Spark's resolver fetches them once; asking it costs seconds each time."""
    coordinate = installed_coordinate()
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "delta-enforcer"
    folder.mkdir(parents=True, exist_ok=True)
    listing = folder / f"{coordinate.replace(':', '_')}.json"
    with FileLock(f"{listing}.lock"):
        jars: list[str] = json.loads(listing.read_text() or "[]") if listing.exists() else []
        if not jars or not all(map(os.path.exists, jars)):
            jars = _resolve(coordinate)
            listing.write_text(json.dumps(jars))
    return jars


def _resolve(coordinate: str) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        job = Path(scratch, "list_jars.py")
        job.write_text(
            "from pyspark import SparkConf, SparkContext\n"
            "SparkContext._ensure_initialized()\n"
            "print('\\nJARS=' + SparkConf().get('spark.jars'))\n"
        )
        submit = Path(_find_spark_home(), "bin", "spark-submit")
        environment = {key: value for key, value in os.environ.items() if "PYSPARK_GATEWAY" not in key}
        environment |= {"PYSPARK_PYTHON": sys.executable, "PYSPARK_DRIVER_PYTHON": sys.executable}
        command = [str(submit), "--master", "local[1]", "--packages", coordinate, str(job)]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if "\nJARS=" not in done.stdout:
        raise EnforcerError(f"Spark could not fetch Delta's jars ({coordinate}): {_complaint(done.stderr)}")
    jars = [unquote(urlparse(uri).path) for uri in done.stdout.split("\nJARS=")[1].split("\n")[0].split(",")]
    # The rest are libraries that Spark brings in versions of its own.
    return [jar for jar in jars if Path(jar).name.startswith(("io.delta", "io.unitycatalog"))]


def _complaint(output: str) -> str:
    if "UnsupportedClassVersionError" in output:
        return "this Java is too old. Install Java 25 and point JAVA_HOME at it."
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return next((line for line in lines if "Exception" in line or "Error" in line), " ".join(lines[-2:]))[:500]


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise EnforcerError(f"Java was not found {where}. Spark needs Java: install Java 25, or set JAVA_HOME.")


def local_session(settings: Mapping[str, str] | None = None, *, quiet: bool = True) -> SparkSession:
    """A local session with Delta, or the running session if there is one."""
    if SparkContext._gateway is not None:
        return SparkSession.builder.config(map={**DELTA_SETTINGS, **(settings or {})}).getOrCreate()
    _require_java()
    chosen = {**_LOCAL_SETTINGS, **DELTA_SETTINGS, **(settings or {})}
    _prepend(chosen, "spark.driver.extraClassPath", os.pathsep, *delta_jars())
    if quiet:
        # PySpark warns whenever it finds pandas 3, whether or not a program uses it.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
        _prepend(chosen, "spark.driver.extraJavaOptions", " ", f"-Dlog4j2.configurationFile={_QUIET_LOGGING.as_uri()}")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with tempfile.TemporaryFile("a+") as noise:
        _launch(chosen, noise if quiet else None)
    return SparkSession.builder.config(map=dict(chosen)).getOrCreate()


def _prepend(settings: dict[str, str], key: str, separator: str, *values: str) -> None:
    settings[key] = separator.join(filter(None, [*values, settings.get(key)]))


def _launch(settings: dict[str, str], noise: IO[str] | None) -> None:
    conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
    try:
        gateway = launch_gateway(conf, {"stderr": noise, "stdout": noise})  # type: ignore[no-untyped-call]
    except PySparkRuntimeError:
        if noise:
            noise.seek(0)
        raise EnforcerError(f"Spark did not start: {_complaint(noise.read()) if noise else 'see above.'}") from None
    SparkContext._ensure_initialized(gateway=gateway)


def job_session(*, quiet: bool = True) -> SparkSession:
    """Under spark-submit, the cluster's session with Delta added if it lacks it; otherwise a local one."""
    if "PYSPARK_GATEWAY_PORT" not in os.environ or SparkContext._active_spark_context:
        return local_session(None if SparkContext._gateway else _ONE_COMMAND, quiet=quiet)
    SparkContext._ensure_initialized()
    jvm: Any = SparkContext._jvm
    conf = SparkConf()
    settings = {key: str(conf.get(key, value)) for key, value in DELTA_SETTINGS.items()}
    extension = DELTA_SETTINGS["spark.sql.extensions"]
    if extension not in settings["spark.sql.extensions"]:
        _prepend(settings, "spark.sql.extensions", ",", extension)
    loader = jvm.Thread.currentThread().getContextClassLoader()
    if loader.getResource(extension.replace(".", "/") + ".class") is None:
        uris = [Path(jar).as_uri() for jar in delta_jars()]
        for uri in uris:
            loader.addURL(jvm.java.net.URL(uri))
        settings["spark.jars"] = conf.get("spark.jars", "") or ""
        _prepend(settings, "spark.jars", ",", *uris)
    if quiet and _logs_by_default(jvm):
        jvm.SparkConf().initializeLogIfNecessary(False, True)  # or Spark would do so later, and undo the next line
        jvm.org.apache.logging.log4j.core.config.Configurator.reconfigure(jvm.java.net.URI(_QUIET_LOGGING.as_uri()))
        settings["spark.ui.showConsoleProgress"] = "false"
    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


def _logs_by_default(jvm: Any) -> bool:
    """A cluster that has configured its own logging keeps it."""
    context = jvm.org.apache.logging.log4j.LogManager.getContext(False)
    source = context.getConfiguration().getConfigurationSource().getLocation()
    return source is None or "log4j2-defaults" in source
