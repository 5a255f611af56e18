"""What all HTML views share: every value is made printable, and escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from enforcer.reporting.text import count, printable


def templates_of(package: str, *, trims_blocks: bool = False) -> Environment:
    environment = Environment(
        loader=PackageLoader(package, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=trims_blocks,
        lstrip_blocks=trims_blocks,
    )
    environment.filters["counted"] = count
    return environment


def _shown(value: object) -> object:
    """Every value passes here before it is escaped, as escaping lets control characters through."""
    if isinstance(value, float):
        return f"{value:.2f}".rstrip("0").rstrip(".")
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
