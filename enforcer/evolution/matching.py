"""Matches the fields of two versions of a contract."""

from collections.abc import Mapping
from contextlib import suppress

from enforcer.contract.model import Contract, Field
from enforcer.contract.paths import Path, parse_path, walk

Renames = Mapping[Path, Path]  # old path to new path, both case-folded


def fold_case(path: Path) -> Path:
    """Lower-case the names in `path`, since names are case-insensitive."""
    return tuple(step.lower() if isinstance(step, str) else step for step in path)


def index_fields(contract: Contract) -> dict[Path, Field]:
    """Return all fields by case-folded path, parents first, including those declared only by a nested type."""
    declared_fields = {field.path: field for field in contract.fields}
    return {
        fold_case(path): declared_fields.get(path) or Field(path, type_, place=column.place)
        for column in contract.columns
        for path, type_ in walk(column.path, column.type)
    }


def apply_renames(path: Path, renames: Renames) -> Path:
    """Return the new, case-folded path of the old field `path`, whose ancestor may have been renamed."""
    path = fold_case(path)
    for length in range(len(path), 0, -1):
        if path[:length] in renames:
            return (*renames[path[:length]], *path[length:])
    return path


def find_renames(old: Contract, new: Contract) -> Renames:
    """Return the fields renamed from `old` to `new`.

    A `renamed_from` applies only if the old name is removed as the new one is added, so it may stay in the contract.
    """
    if not any(field.renamed_from for field in new.fields):
        return {}
    old_fields, new_fields = index_fields(old), index_fields(new)
    renames: dict[Path, Path] = {}
    old_paths: dict[Path, Path] = {(): ()}
    for path, field in new_fields.items():
        if (parent := old_paths.get(path[:-1])) is None:
            continue
        if (*parent, path[-1]) in old_fields:
            old_paths[path] = (*parent, path[-1])
            continue
        for name in _get_previous_names(field):
            if (
                (old_path := (*parent, name)) in old_fields
                and (*path[:-1], name) not in new_fields
                and old_path not in renames
            ):
                renames[old_path], old_paths[path] = path, old_path
                break
    return renames


def _get_previous_names(field: Field) -> list[str]:
    """Return the names that `renamed_from` may mean: a nested field may give its name or its full path."""
    names = [field.renamed_from] if field.renamed_from else []
    with suppress(ValueError):
        names.append(str(parse_path(field.renamed_from or "")[-1]))
    return [name.lower() for name in names]
