import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.slow.programs import enforcer, run

pytestmark = pytest.mark.slow


def test_two_processes_take_one_key_in_different_partitions(tmp_path):
    (tmp_path / "t.yaml").write_text("name: t\ncolumns: {id: int, site: string}\nprimary_key: id\npartition_by: site")

    def write(site):
        (tmp_path / f"{site}.csv").write_text(f"id,site\n9,{site}\n")
        done = enforcer(
            "write", "t", f"{site}.csv", "--contracts", "t.yaml", "--warehouse", "lake", "--json", cwd=tmp_path
        )
        return json.loads(done.stdout).get("status", done.stdout)

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(write, ["east", "west"])) == ["committed", "refused"]
    assert len(list((tmp_path / "lake/t").rglob("*.parquet"))) == 1


def test_a_reference_to_50_million_rows_with_a_small_driver(tmp_path):
    (tmp_path / "c.yaml").write_text("name: c\ncolumns: {id: {type: bigint, references: p.id}}")
    program = """if True:
        import enforcer
        spark = enforcer.local_session({"spark.driver.memory": "1g", "spark.driver.maxResultSize": "10m"})
        spark.range(0, 100_000_000, 2).write.format("delta").save("lake/p")
        report = enforcer.Enforcer(spark, "c.yaml", "lake").table("c").check(spark.range(0, 99_999_000, 99_999))
        print(report.rows_read, report.violations[0].rows)
    """
    done = run(sys.executable, "-c", program, cwd=tmp_path)
    assert done.stdout == "1000 500\n", done.stderr[-2000:]
