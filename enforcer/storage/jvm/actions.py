"""Between the actions of Delta's log and plain data."""

import json
import time
from collections.abc import Collection, Sequence
from typing import Any

from enforcer.storage import scala
from enforcer.storage.rows import DataFile
from enforcer.storage.version import Layout

CLASSES = "org.apache.spark.sql.delta."


def as_data(value: Any) -> Any:
    """One call, however many files there are."""
    return json.loads(scala.java(CLASSES + "util.JsonUtils").mapper().writeValueAsString(value))


def added(actions: Sequence[dict[str, Any]]) -> list[DataFile]:
    return [DataFile(action) for action in actions if "modificationTime" in action]


def as_actions(files: Sequence[DataFile], kind: str = "AddFile") -> Any:
    mapper = scala.java(CLASSES + "util.JsonUtils").mapper()
    list_type = mapper.getTypeFactory().constructFromCanonical(f"java.util.ArrayList<{CLASSES}actions.{kind}>")
    return scala.seq(mapper.readValue(json.dumps([file.action for file in files]), list_type))


def removal(file: DataFile) -> DataFile:
    kept = {key: value for key, value in file.action.items() if key not in ("modificationTime", "clusteringProvider")}
    return DataFile(kept | {"deletionTimestamp": milliseconds(), "dataChange": True, "extendedFileMetadata": True})


def removed_paths(actions: Sequence[dict[str, Any]]) -> set[str]:
    return {action["path"] for action in actions if "deletionTimestamp" in action}


def as_metadata(layout: Layout, rest: dict[str, Any]) -> Any:
    data = rest | {
        "schemaString": json.dumps(layout.schema),
        "partitionColumns": layout.partition_by,
        "configuration": {**layout.properties, **layout.child_properties},
        "description": layout.description,
    }
    return scala.java(CLASSES + "actions.Action").fromJson(json.dumps({"metaData": data}))


def remove_bounds(actions: Any, physical_names: Collection[str]) -> Any:
    """Return `actions` without the minimum and maximum of these columns in their file statistics."""
    redacted = []
    for index in range(actions.size()):
        data = json.loads(actions.apply(index).json())
        (action,) = data.values()
        if action.get("stats"):
            statistics = json.loads(action["stats"])
            for side in statistics.keys() & {"minValues", "maxValues"}:
                # Parsing has rounded the bounds of decimals, so only integers and text are kept.
                kept = {name: bound for name, bound in statistics[side].items() if isinstance(bound, int | str)}
                statistics[side] = {name: bound for name, bound in kept.items() if name not in physical_names}
            action["stats"] = json.dumps(statistics)
        redacted.append(scala.java(CLASSES + "actions.Action").fromJson(json.dumps(data)))
    return scala.seq(redacted)


def as_layout(metadata: Any) -> Layout:
    data = as_data(metadata)
    schema = json.loads(data["schemaString"])
    partition_by = tuple(data.get("partitionColumns", ()))
    return Layout(schema, partition_by, data.get("configuration", {}), data["id"], data.get("description"))


def milliseconds() -> int:
    return int(time.time() * 1000)
