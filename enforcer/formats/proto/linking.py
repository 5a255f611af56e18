"""Loads .proto files with their imports, and resolves names to declarations."""

import os
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path, PurePosixPath

from enforcer.errors import ContractError, Fault
from enforcer.formats.proto.parsing import parse_file
from enforcer.formats.proto.schema import Declaration, ProtoFile

MAX_FILE_BYTES = 2_000_000
# These files declare options and built-in types. Projects often vendor them.
_BUILT_IN_IMPORTS = ("buf/validate/validate", "buf/validate/expression", "buf/validate/priv/", "validate/validate")
_OPTION_ONLY_IMPORTS = ("google/api/", "protoc-gen-openapiv2/", "gnostic/", "gogoproto/")
_VENDORED_PACKAGE = re.compile(
    r"^package +(buf\.validate(\.priv)?|validate|google\.(protobuf|api)(\.compiler)?) *;", re.M
)
_BUILT_IN_PACKAGES = {
    "google.protobuf": """
        message Any { string type_url = 1; bytes value = 2; }
        message FieldMask { repeated string paths = 1; }
        message Empty {}
        enum NullValue { NULL_VALUE = 0; }""",
    "google.type": """
        message Date { int32 year = 1; int32 month = 2; int32 day = 3; }
        message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }
        message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }
        message Decimal { string value = 1; }
        message LatLng { double latitude = 1; double longitude = 2; }
        message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }""",
}


@cache
def _parse_built_in_package(package: str) -> ProtoFile:
    return parse_file(package, f"package {package}; {_BUILT_IN_PACKAGES[package]}")


class Linker:
    """The input files and their transitive imports."""

    def __init__(self, paths: Sequence[Path]) -> None:
        """Load `paths` and their imports. Raise ContractError with the errors of all files."""
        self._files_by_path: dict[str, ProtoFile] = {}
        self._diagnostics: list[Fault] = []
        self._imports: dict[ProtoFile, list[ProtoFile]] = {}
        self._visible_declarations: dict[ProtoFile, Mapping[str, Declaration]] = {}
        self.missing_imports: dict[ProtoFile, list[str]] = {}
        self.input_files = list(dict.fromkeys(map(self._load_file, paths)))
        self._input_declarations: dict[str, Declaration] = {}
        for file in reversed(self.input_files):
            self._input_declarations |= file.declarations
        pending_files = list(self.input_files)
        while pending_files:
            file = pending_files.pop()
            if file not in self._imports:
                pending_files += self._load_imports(file)
        if self._diagnostics:
            raise ContractError(*self._diagnostics)

    def _load_file(self, path: Path) -> ProtoFile:
        real_path = os.path.realpath(path)
        if real_path not in self._files_by_path:
            self._files_by_path[real_path] = ProtoFile(str(path))
            try:
                if path.stat().st_size > MAX_FILE_BYTES:
                    raise ContractError(f"{path}: the file is larger than the limit of {MAX_FILE_BYTES:,} bytes.")
                source = path.read_text(encoding="utf-8-sig")
                if not _VENDORED_PACKAGE.search(source):
                    self._files_by_path[real_path] = parse_file(str(path), source)
            except OSError as error:
                self._diagnostics.append(Fault(f"{path}: {error.strerror}."))
            except UnicodeError:
                self._diagnostics.append(Fault(f"{path}: the file is not UTF-8 text. Save it as UTF-8."))
            except ContractError as error:
                self._diagnostics += error.faults
        return self._files_by_path[real_path]

    def _load_imports(self, file: ProtoFile) -> list[ProtoFile]:
        self._imports[file] = []
        self.missing_imports[file] = []
        for import_name in file.imports:
            if import_name.startswith((*_BUILT_IN_IMPORTS, *_OPTION_ONLY_IMPORTS, "google/protobuf/")):
                continue
            if path := self._find_import_path(import_name, file):
                self._imports[file].append(self._load_file(path))
            else:
                self.missing_imports[file].append(import_name)
        return self._imports[file]

    def _find_import_path(self, import_name: str, importer: ProtoFile) -> Path | None:
        """Search each ancestor directory of `importer`, as files do not name their import root, then the inputs."""
        relative_path = PurePosixPath(import_name)
        if relative_path.is_absolute() or ".." in relative_path.parts or relative_path.suffix != ".proto":
            return None
        ancestor_paths = [directory / relative_path for directory in Path(os.path.abspath(importer.name)).parents]
        input_paths = (
            Path(file.name) for file in self.input_files if file.name.replace(os.sep, "/").endswith(f"/{import_name}")
        )
        return next(filter(os.path.isfile, chain(ancestor_paths, input_paths)), None)

    def find_declaration(self, name: str, file: ProtoFile, scope: str) -> Declaration | None:
        """Resolve `name` in `file`, searching from the innermost `scope` outwards."""
        declarations = self.get_visible_declarations(file)
        scope_parts = [] if name.startswith(".") else scope.split(".")
        for length in range(len(scope_parts), -1, -1):
            if declaration := declarations.get(".".join([*scope_parts[:length], name]).lstrip(".")):
                return declaration
        qualified_name = name.lstrip(".")
        package = qualified_name.rpartition(".")[0]
        if package in _BUILT_IN_PACKAGES:
            return _parse_built_in_package(package).declarations.get(qualified_name)
        return None

    def get_visible_declarations(self, file: ProtoFile) -> Mapping[str, Declaration]:
        """Return the names visible in `file`. Its own shadow imported ones, which shadow those of other input files."""
        if file not in self._visible_declarations:
            reachable_files = [file]
            for importer in reachable_files:
                for imported_file in self._imports.get(importer, ()):
                    if imported_file not in reachable_files:
                        reachable_files.append(imported_file)
            scopes = [reachable_file.declarations for reachable_file in reachable_files]
            self._visible_declarations[file] = ChainMap(*scopes, self._input_declarations)
        return self._visible_declarations[file]
