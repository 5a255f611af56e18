"""Reads a dbt project apart from its properties files: directory configs, variables, docs and config() calls."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from enforcer.formats.dbt.jinja import JINJA_STRING, JinjaEvaluator, UnresolvedJinjaError, parse_expression
from enforcer.formats.dbt.yaml_values import as_list, as_mapping, load_node, merge_configs
from enforcer.formats.limits import MAX_FILE_BYTES
from enforcer.formats.nodes import YamlFile

PROJECT_FILE = "dbt_project.yml"
# Each default directory, with the keys that override it.
_DIRECTORY_KEYS = {
    "models": ("model-paths", "source-paths"),
    "seeds": ("seed-paths", "data-paths"),
    "snapshots": ("snapshot-paths",),
}
# Any other mapping whose key lacks a "+" configures a subdirectory.
_MAPPING_CONFIG_KEYS = (
    "contract",
    "meta",
    "column_types",
    "partition_by",
    "tblproperties",
    "freshness",
    "grants",
    "persist_docs",
)
# Strings are skipped as a whole, because a hook is a string that contains Jinja.
_CONFIG_CALL = re.compile(rf"""\{{\{{-?\s*(config\s*\((?:{JINJA_STRING}|[^'"])*?\))\s*-?\}}\}}""", re.DOTALL)


def property_files(directory: Path) -> list[Path]:
    """List the YAML files in a project's model, seed and snapshot directories, excluding those of its packages."""
    return DbtProject(directory / PROJECT_FILE).list_files(".yml", ".yaml")


def find_project_file(path: Path) -> Path | None:
    """Return the dbt_project.yml of the project that contains the file `path`."""
    if not path.is_file():
        return None
    candidates = (directory / PROJECT_FILE for directory in path.resolve().parents)
    return next(filter(Path.is_file, candidates), None)


class DbtProject:
    """The project that the file `path` defines, or an empty project if `path` is None."""

    def __init__(self, path: Path | None = None) -> None:
        self.properties: Mapping[str, Any] = {}
        self.root = path.parent if path else Path()
        if path and path.is_file():
            file = YamlFile(path)
            if file.documents:
                self.properties = as_mapping(load_node(file, file.documents[0]))
        self.name = str(self.properties.get("name", ""))
        self.directories: list[Path] = []
        if path:
            for default, keys in _DIRECTORY_KEYS.items():
                self.directories += self._resolve_directories(keys, default)
        self.test_directories = self._resolve_directories(["test-paths"], "tests")
        variables = as_mapping(self.properties.get("vars"))
        self.variables = {**variables, **as_mapping(variables.get(self.name))}

    def _resolve_directories(self, keys: Sequence[str], default: str) -> list[Path]:
        names = next((self.properties[key] for key in keys if key in self.properties), default)
        return [self.root / str(name) for name in as_list(names)]

    def list_files(self, *suffixes: str) -> list[Path]:
        paths = (
            path
            for directory in self.directories
            for path in sorted(directory.rglob("*"))
            if path.suffix.lower() in suffixes and path.name != PROJECT_FILE and path.is_file()
            if not any(part.startswith(".") for part in path.relative_to(directory).parts)
        )
        return list(dict.fromkeys(paths))

    def resolve_config(self, resource_type: str, path: Path, *names: str) -> dict[str, Any]:
        """Return the config that dbt_project.yml sets for a resource of `resource_type` defined in `path`."""
        level = as_mapping(self.properties.get(resource_type))
        if not level:
            return {}
        directory = path.resolve().parent
        roots = [*self.directories, *self.test_directories]
        subdirectories = next(
            (directory.relative_to(root).parts for root in roots if directory.is_relative_to(root)), ()
        )
        layers = []
        for child in (self.name, *subdirectories, *names, ""):
            config = {key: value for key, value in level.items() if _is_config_entry(key, value)}
            layers.append({key.lstrip("+ "): value for key, value in config.items()})
            level = {} if child in config else as_mapping(level.get(child))
        return merge_configs(*layers)

    def find_definition(self, names: Sequence[str]) -> Path | None:
        """Return the source file of the first model, seed or snapshot in `names` that has one."""
        return next((self._definitions[name] for name in names if name in self._definitions), None)

    def read_inline_config(self, path: Path, name: str, jinja: JinjaEvaluator) -> dict[str, Any]:
        """Return the arguments of the config() calls in the SQL file `path`, evaluated where possible."""
        sql = _read_sql(path) if path.suffix == ".sql" else ""
        sql = dict(_find_blocks("snapshot", sql)).get(name, sql)
        calls = [single_call for call in _CONFIG_CALL.findall(sql) for single_call in _split_config_call(call)]
        return merge_configs(*(dict(_evaluate_arguments(call, jinja)) for call in calls))

    def iter_singular_tests(self) -> Iterator[tuple[Path, str]]:
        """Yield the path and SQL of each file that contains one query for violating rows."""
        if not self.properties:
            return
        for directory in self.test_directories:
            for path in sorted(directory.rglob("*.sql")):
                sql = _read_sql(path)
                if not re.search(r"\{%-?\s*(test|macro)\b", sql):
                    yield path, _CONFIG_CALL.sub("", sql)

    def find_doc(self, name: str) -> str | None:
        return self._docs.get(name)

    @cached_property
    def _docs(self) -> dict[str, str]:
        paths = self.list_files(".md")
        return {name: body.strip() for path in paths for name, body in _find_blocks("docs", _read_text(path))}

    @cached_property
    def _definitions(self) -> dict[str, Path]:
        paths = self.list_files(".sql", ".py", ".csv")
        snapshot_paths = [path for path in paths if path.suffix == ".sql" and path.is_relative_to(self.directories[-1])]
        snapshots = {name: path for path in snapshot_paths for name, _ in _find_blocks("snapshot", _read_text(path))}
        return {path.stem: path for path in paths} | snapshots


def _is_config_entry(key: str, value: object) -> bool:
    return key.startswith("+") or key in _MAPPING_CONFIG_KEYS or not (value is None or isinstance(value, dict))


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return file.read(MAX_FILE_BYTES)
    except OSError:
        return ""


def _read_sql(path: Path) -> str:
    """Read `path` and remove its Jinja comments."""
    return re.sub(r"\{#.*?#\}", "", _read_text(path), flags=re.DOTALL)


def _find_blocks(tag: str, template: str) -> list[tuple[str, str]]:
    return re.findall(rf"\{{%-?\s*{tag}\s+(\w+)\s*-?%\}}(.*?)\{{%-?\s*end{tag}\s*-?%\}}", template, re.DOTALL)


def _split_config_call(call: str) -> Iterator[str]:
    """Yield one call per argument, so that an unparsable argument does not discard the others."""
    start, depth = call.index("(") + 1, 0
    for match in re.finditer(rf"{JINJA_STRING}|[][(){{}},]", call, re.DOTALL):
        token = match[0]
        if token in "([{":
            depth += 1
        elif token in ")]}":
            depth -= 1
        if depth == 0 or (depth == 1 and token == ","):
            yield f"config({call[start : match.start()]})"
            start = match.end()


def _evaluate_arguments(call_source: str, jinja: JinjaEvaluator) -> Iterator[tuple[str, Any]]:
    with suppress(UnresolvedJinjaError):
        call = parse_expression(call_source)
        if not isinstance(call, ast.Call):
            return
        pairs = [(keyword.arg, keyword.value) for keyword in call.keywords]
        for argument in call.args:
            if isinstance(argument, ast.Dict):
                keys = [getattr(key, "value", None) for key in argument.keys]
                pairs += zip(keys, argument.values, strict=True)
        for key, value in pairs:
            try:
                yield str(key), jinja.evaluate(value)
            except UnresolvedJinjaError:
                yield str(key), "{{ " + ast.unparse(value) + " }}"
