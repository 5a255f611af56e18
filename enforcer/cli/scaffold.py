"""`enforcer init`: writes a small project that runs as it is."""

import os
import shlex
from argparse import Namespace
from importlib.resources import files
from pathlib import Path

from enforcer.cli.offline import DEFAULT_CONFIG, Result
from enforcer.cli.saving import save
from enforcer.cli.schemas import KINDS, schema_text
from enforcer.errors import ContractError
from enforcer.reporting.text import grid, printable

_COPIED = (
    DEFAULT_CONFIG,
    "conf/contracts/customers.yaml",
    "conf/contracts/orders.yaml",
    "conf/sample/customers.csv",
    "conf/sample/orders.csv",
    "conf/sample/bad_orders.csv",
    "jobs/enforce.py",
    "tests/test_contracts.py",
    "pytest.ini",
)
_NEXT = (
    ("enforcer run", "# load the samples into Delta tables under build/lake"),
    ("enforcer write orders conf/sample/bad_orders.csv", "# see a batch refused"),
    ("pytest", "# test the contracts"),
)


def init(arguments: Namespace) -> Result:
    """Raises ContractError, with nothing written, if anything is in the way."""
    if "://" in arguments.folder:
        raise ContractError("A project is written to a local folder. Give a path, not an address.")
    folder = Path(arguments.folder)
    texts = {folder / name: text for name, text in _project().items()}
    if not os.path.lexists(folder / ".gitignore"):
        texts[folder / ".gitignore"] = _starter("gitignore")
    if obstacles := list(dict.fromkeys(str(each) for path in texts for each in _in_the_way(path))):
        listed = printable(", ".join(obstacles))
        raise ContractError(f"Nothing was written, since init would replace {listed}. Give another folder.")
    for path, text in texts.items():
        save(str(path), text)

    steps = list(_NEXT)
    if not folder.samefile("."):
        steps.insert(0, (f"cd {shlex.quote(str(folder))}", ""))
    written = [str(path) for path in texts]
    text = f"Wrote:\n{grid([(path,) for path in written])}\n\nNext:\n{grid(steps)}"
    return Result(text, {"files": written, "next": [command for command, _ in steps]})


def _project() -> dict[str, str]:
    schemas = {f"conf/schemas/{kind}.json": schema_text(kind) for kind in KINDS}
    return {name: _starter(name) for name in _COPIED} | schemas


def _starter(name: str) -> str:
    # Under another suffix, Python files are not taken for modules of this package.
    stored = f"starter/{name}" + ".in" * name.endswith(".py")
    return files("enforcer.cli").joinpath(stored).read_text(encoding="utf-8")


def _in_the_way(path: Path) -> list[Path]:
    """The file itself, or a file where one of its folders should be."""
    return list(filter(os.path.lexists, [path, *(parent for parent in path.parents if not os.path.isdir(parent))]))
