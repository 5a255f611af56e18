"""Stages a merge: the files that hold changed rows are written anew.

Delta's MERGE conflicts with every append that commits while it runs, and starts over. Staged files outlast those.
"""

import json
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr
from pyspark.sql.types import StructType

from enforcer.rules.quoting import identifier
from enforcer.storage.commands import ACTION, Merging
from enforcer.storage.jvm.table import JvmVersion
from enforcer.storage.rows import BROADCAST_ROWS, DataFile, Rows, hinted
from enforcer.storage.staging import Staging
from enforcer.storage.version import NEW_ROW, ROW_TRACKING, STORED_ROW, Layout

_FILE, _MATCHED = "_enforcer_data_file", "_enforcer_matched"
_ROWS_FOR_ONE_FILE = 200_000


def can_rewrite(layout: Layout) -> bool:
    """Only Delta's own command carries row ids over, and numbers new rows beside copied ones."""
    return not layout.has_identity and not layout.is_on(ROW_TRACKING)


def stage_merge(version: JvmVersion, merging: Merging, columns: Sequence[str]) -> Staging:
    """Raises Refused."""
    assert version.layout is not None
    work, changes, candidates = version.table.work, merging.changes, version.files(merging.spans)
    shuffled = sum(file.count for file in candidates) if changes.count > BROADCAST_ROWS else 0
    rewrite, staging = _Rewrite(version, version.layout, merging, columns), Staging(version)
    with work.sized_for(changes.count + shuffled):
        touched, matched = rewrite.find(candidates)
        old = version.read(touched)
        frame = rewrite.result(old)
        staging.rewrite(frame.coalesce(1) if old.count + changes.count <= _ROWS_FOR_ONE_FILE else frame, touched)
    staging.transaction.merge_metrics = {
        "operationNumSourceRows": merging.writes + matched["update"] + matched["delete"],
        "numTargetRowsInserted": merging.writes - matched["write"],
        "numTargetRowsUpdated": matched["write"] + matched["update"],
        "numTargetRowsDeleted": matched["delete"],
        "numTargetFilesAdded": len(staging.transaction.files),
        "numTargetFilesRemoved": len(touched),
    }
    return staging


class _Rewrite:
    def __init__(self, version: JvmVersion, layout: Layout, merging: Merging, columns: Sequence[str]) -> None:
        self.version, self.layout, self.merging, self.columns = version, layout, merging, columns
        self.on, self.new = expr(merging.on), merging.changes.frame.alias(NEW_ROW)
        self.joined = hinted(self.new, merging.changes.count)

    def find(self, candidates: list[DataFile]) -> tuple[list[DataFile], Counter[str]]:
        """The files with a row that changes, and the number of such rows by ACTION."""
        matched: Counter[str] = Counter()
        if not candidates:
            return [], matched
        old = self.version.read(candidates).frame.selectExpr("*", f"_metadata.file_name AS {_FILE}").alias(STORED_ROW)
        names = set()
        for name, action, rows in old.join(self.joined, self.on).groupBy(_FILE, ACTION).count().collect():
            names.add(unquote(name))
            matched[action] += rows
        # Should two files share a name, one is copied for nothing.
        touched = [file for file in candidates if file.name in names]
        assert names == {file.name for file in touched}
        return touched, matched

    def result(self, touched: Rows) -> DataFrame:
        """What takes the place of the touched files, and the entries of the change feed if the table has one."""
        old, update, has_feed = touched.frame.alias(STORED_ROW), self.merging.update, self.layout.has_change_feed
        before, given = ([f"{side}.{identifier(name)}" for name in self.columns] for side in (STORED_ROW, NEW_ROW))
        after = [update.get(name, stored) for name, stored in zip(self.columns, before, strict=True)]
        copied = old.join(self.joined, self.on, "left_anti")
        parts = [(copied, before, "NULL")]
        if after == given and not has_feed:  # it is all one whether a row replaces another
            parts.append((self.new.where(f"{ACTION} = 'write'"), given, "NULL"))
        else:
            hit = old.join(self.joined, self.on, "left_semi").selectExpr("*", f"true AS {_MATCHED}")
            pairs = self.new.join(hit.alias(STORED_ROW), self.on, "left")
            updated = pairs.where(f"{_MATCHED} AND {ACTION} <> 'delete'")
            inserted = pairs.where(f"{_MATCHED} IS NULL AND {ACTION} = 'write'")
            parts += [(updated, after, "NULL")] * bool(update) + [(inserted, given, "NULL")] * bool(self.merging.writes)
            if has_feed:
                gone = f"CASE WHEN {ACTION} = 'delete' THEN 'delete' ELSE 'update_preimage' END"
                parts += [(pairs.where(_MATCHED), before, gone), (updated, after, "'update_postimage'")]
                parts += [(inserted, given, "'insert'")] * bool(self.merging.writes)
        # Delta does not check the types of staged files, and a union goes by position, even inside structs.
        schema = StructType.fromJson(json.loads(touched.frame._jdf.schema().asNullable().json()))
        schema = schema.add("_change_type", "string") if has_feed else schema
        generated = {
            name: expr(sql) for name in self.columns if name not in update and (sql := self.layout.generated_as(name))
        }
        frames = []
        for rows, values, change in parts:
            named = (f"{value} AS {identifier(name)}" for value, name in zip(values, self.columns, strict=True))
            frame = rows.selectExpr(*named, f"CAST({change} AS STRING) AS _enforcer_change")
            frame = frame.withColumns(generated) if generated and values is after else frame
            frames.append(
                (frame.withColumnRenamed("_enforcer_change", "_change_type") if has_feed else frame).to(schema)
            )
        return reduce(lambda one, other: one.union(other), frames)
