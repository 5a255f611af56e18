"""A write, a refusal and a quarantine through spark-submit, on the kinds of cluster and store that people use."""

import json
import sys
from pathlib import Path

import pyspark
import pytest

from tests.slow.programs import BIN, run

pytestmark = pytest.mark.slow
CONTRACTS = """
name: p
columns: {id: int, qty: {type: int, min: 0}}
primary_key: id
"""
# What jobs/enforce.py does, three times over, as each start of a JVM takes long.
JOB = """
import json, sys
from pyspark.sql import SparkSession
from enforcer.cli.main import main

table, *where = sys.argv[1:]
statuses = [
    main(["write", "p", "good.csv", *where]),
    main(["write", "p", "bad.csv", "--report", "refused.json", *where]),
    main(["write", "p", "bad.csv", "--on-violation", "quarantine", "--mode", "merge", "--report", "sorted.json", *where]),
]
spark = SparkSession.getActiveSession()
rows = [sorted(map(list, spark.sql(f"SELECT id, qty FROM {table.format(suffix)} WHERE id > 0").collect())) for suffix in ("", "__quarantine")]
print(json.dumps([statuses, *rows, spark._jsc.sc().getExecutorMemoryStatus().size() - 1]))
"""


def load(folder, table, where, settings):
    """Returns the number of executors."""
    (folder / "p.yaml").write_text(CONTRACTS)
    (folder / "good.csv").write_text("id,qty\n1,1\n2,2\n")
    (folder / "bad.csv").write_text("id,qty\n2,20\n3,-3\n4,4\n")
    (folder / "job.py").write_text(JOB)
    settings = settings | {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1", "spark.ui.enabled": "false"}
    options = [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    where = ["--contracts", "p.yaml", *where]
    done = run(BIN / "spark-submit", *options, "job.py", table, *where, cwd=folder)
    assert done.returncode == 0, done.stderr[-3000:]
    *result, executors = json.loads(done.stdout.splitlines()[-1])
    assert result == [[0, 1, 0], [[1, 1], [2, 20], [4, 4]], [[3, -3]]], done.stderr[-3000:]
    refusal = json.loads((folder / "refused.json").read_text())
    assert [(each["rule"], each["rows"]) for each in refusal["violations"]] == [("qty_min", 1), ("p_primary_key", 1)]
    return executors


def test_a_cluster_of_two_executors(tmp_path):
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
    }
    settings |= {"spark.pyspark.python": sys.executable, "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1"}
    assert load(tmp_path, f"delta.`{tmp_path}/lake/p{{}}`", ["--warehouse", "lake"], settings) == 2


def test_a_hive_metastore(tmp_path):
    (tmp_path / "enforcer.yaml").write_text("namespace: sales")
    load(tmp_path, "sales.p{}", ["--config", "enforcer.yaml"], {"spark.sql.catalogImplementation": "hive"})
    later = "import enforcer; spark = enforcer.local_session({'spark.sql.catalogImplementation': 'hive'})\n"
    later += (
        "print(*sorted(row.tableName for row in spark.sql('SHOW TABLES IN sales').collect() if 'p' in row.tableName))"
    )
    assert run(sys.executable, "-c", later, cwd=tmp_path).stdout == "p p__history p__quarantine\n"


def test_an_object_store(tmp_path):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = "http://{}:{}".format(*server.get_host_and_port())
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        store = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", **keys)
        store.create_bucket(Bucket="lake")
        (hadoop,) = Path(pyspark.__file__).parent.glob("jars/hadoop-client-api-*.jar")
        s3a = {"endpoint": endpoint, "endpoint.region": "us-east-1", "path.style.access": "true"}
        s3a |= {"access.key": "dummy", "secret.key": "dummy"}
        s3a["aws.credentials.provider"] = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
        settings = {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()}
        settings["spark.jars.packages"] = f"org.apache.hadoop:hadoop-aws:{hadoop.stem.rpartition('-')[2]}"
        load(tmp_path, "delta.`s3a://lake/tables/p{}`", ["--warehouse", "s3a://lake/tables"], settings)
        objects = {each["Key"] for each in store.list_objects_v2(Bucket="lake", Prefix="tables/p/")["Contents"]}
        log = [
            store.get_object(Bucket="lake", Key=key)["Body"].read().decode() for key in objects if key.endswith(".json")
        ]
        # The refused write left none of its staged files.
        assert all(key.rpartition("/")[2] in "".join(log) for key in objects if key.endswith(".parquet"))
    finally:
        server.stop()
