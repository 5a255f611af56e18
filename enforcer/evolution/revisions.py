"""Reads contracts as they were at a git commit, without modifying the working tree or its index."""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from enforcer.contract.model import Contract
from enforcer.errors import ContractError, Fault, Place
from enforcer.formats.loading import Declarations, read_declarations
from enforcer.formats.recognising import DBT_PROJECT

_CONTRACT_SUFFIXES = (".yaml", ".yml", ".json", ".proto")
_DBT_SUFFIXES = (*_CONTRACT_SUFFIXES, ".sql", ".py", ".md", ".csv")
_FILE_REFERENCE = re.compile(rb"\.(?:ya?ml|json|proto)\b")


def read_revision(ref: str, paths: Sequence[str], dialect: str | None) -> tuple[Declarations, list[str]]:
    """Return the declarations in `paths` at `ref`, located as `REF:path`, and the paths missing at `ref`."""
    with TemporaryDirectory(prefix="enforcer-") as temporary_directory:
        revision = _Revision(ref, Path(paths[0]), Path(temporary_directory).resolve())
        relative_paths = {path: revision.get_relative_path(path) for path in paths}
        revision.extract_contract_files(relative_paths.values())
        existing_paths = {
            path: revision.checkout_directory / name
            for path, name in relative_paths.items()
            if (revision.checkout_directory / name).exists()
        }
        try:
            declarations = read_declarations(list(existing_paths.values()), dialect=dialect)
        except ContractError as error:
            faults = (
                Fault(revision.rewrite_paths(diagnostic.message), revision.rewrite_location(diagnostic.place))
                for diagnostic in error.faults
            )
            raise ContractError(*faults) from None
    contracts_by_name = {name: revision.relocate_contract(contract) for name, contract in declarations.known.items()}
    consumers = tuple(
        replace(consumer, place=revision.rewrite_location(consumer.place)) for consumer in declarations.consumers
    )
    return Declarations(contracts_by_name, consumers), [path for path in paths if path not in existing_paths]


class _Revision:
    def __init__(self, ref: str, start_path: Path, temporary_directory: Path) -> None:
        if not ref or ref.startswith("-"):
            raise ContractError(f'"{ref}" is not a git commit, branch or tag.')
        self.ref = ref
        self.checkout_directory = temporary_directory / "tree"
        self._index = temporary_directory / "index"
        self.root = next(
            directory for directory in (start_path.resolve(), *start_path.resolve().parents) if directory.is_dir()
        )
        toplevel = self._run_git(
            "rev-parse", "--show-toplevel", error_message=f"--against needs {start_path} to be in a git repository."
        )
        self.root = Path(toplevel.removesuffix("\n")).resolve()
        unknown_ref_message = (
            f'"{ref}" is not a commit, branch or tag of this repository. A shallow clone must fetch it first.'
        )
        try:
            self._run_git("read-tree", f"{ref}^{{tree}}", error_message=unknown_ref_message)
        except ContractError:
            # Before the first commit HEAD is unborn, and a hook must let that commit pass.
            if ref != "HEAD" or self._run_git("rev-list", "--ignore-missing", "-1", "HEAD", "--"):
                raise
        self._file_names = self._run_git("ls-files", "-z").split("\0")[:-1]

    def _run_git(self, *arguments: str, stdin: str = "", error_message: str = "") -> str:
        # In a hook these variables are relative to the repository root, so they are wrong in other directories.
        environment = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
        try:
            process = subprocess.run(
                ["git", "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", *arguments],
                cwd=self.root,
                env=environment | {"GIT_INDEX_FILE": str(self._index)},
                input=os.fsencode(stdin),
                capture_output=True,
            )
        except OSError as error:
            raise ContractError(f"--against needs git, which did not start: {error.strerror}.") from None
        if process.returncode:
            git_error = os.fsdecode(process.stderr).strip().partition("\n")[0].removeprefix("fatal: ")
            raise ContractError(f"{error_message or f'Reading {self.ref} failed.'} (git: {git_error})")
        return os.fsdecode(process.stdout)

    def get_relative_path(self, path: str) -> PurePosixPath:
        if not Path(path).resolve().is_relative_to(self.root):
            raise ContractError(f"{path} is outside the git repository at {self.root}.")
        return PurePosixPath(Path(path).resolve().relative_to(self.root).as_posix())

    def extract_contract_files(self, paths: Collection[PurePosixPath]) -> None:
        """Extract only the files that readers may open, since a repository can be far larger than its contracts."""
        requested = set(map(str, paths))
        ancestors = {str(directory) for path in paths for directory in path.parents}
        projects = {str(PurePosixPath(name).parent) for name in self._file_names if name.endswith(DBT_PROJECT)}
        projects = {directory for directory in projects if directory in ancestors or _is_under(directory, requested)}
        selected = {
            name
            for name in self._file_names
            if name in requested
            or (name.lower().endswith(_CONTRACT_SUFFIXES) and _is_under(name, requested))
            or (projects and name.lower().endswith(_DBT_SUFFIXES) and _is_under(name, projects))
        }
        self._extract_files(selected)
        # An import, a $ref or a symlink may point to any file in the repository.
        files = (self.checkout_directory / name for name in selected if name.lower().endswith(_CONTRACT_SUFFIXES))
        if any(not file.is_file() or file.is_symlink() or _FILE_REFERENCE.search(file.read_bytes()) for file in files):
            self._extract_files(
                name for name in self._file_names if name.lower().endswith(_CONTRACT_SUFFIXES) and name not in selected
            )

    def _extract_files(self, names: Iterable[str]) -> None:
        if stdin := "".join(f"{name}\0" for name in names):
            self._run_git("checkout-index", f"--prefix={self.checkout_directory}/", "-z", "--stdin", stdin=stdin)

    def rewrite_paths(self, text: str) -> str:
        return text.replace(f"{self.checkout_directory}{os.sep}", f"{self.ref}:")

    def rewrite_location(self, location: Place | None) -> Place | None:
        return location and Place(self.rewrite_paths(location.file), location.line)

    def relocate_contract(self, contract: Contract) -> Contract:
        """Map the table path, and the source locations that a diff shows, back to the repository."""
        path = contract.path
        if path and path.startswith(str(self.checkout_directory.parent)):
            path = os.path.abspath(self.root / os.path.relpath(path, self.checkout_directory))
        return replace(
            contract,
            path=path,
            place=self.rewrite_location(contract.place),
            fields=tuple(replace(field, place=self.rewrite_location(field.place)) for field in contract.fields),
            unenforced=tuple(replace(rule, reason=self.rewrite_paths(rule.reason)) for rule in contract.unenforced),
        )


def _is_under(name: str, directories: Collection[str]) -> bool:
    while name and name not in directories:
        name = name.rpartition("/")[0]
    return bool(name) or "." in directories
