"""What `apply` would do to a table."""

from dataclasses import asdict, dataclass, field
from typing import Any

from enforcer.reporting.text import count, grid, printable
lazy from enforcer.reporting.notebook.views import plan_html


@dataclass(frozen=True)
class Step:
    action: str  # such as "add_column" or "validate"
    subject: str  # the column, rule or property
    text: str
    scans: bool = False  # the stored rows must pass it first
    breaking: bool = False  # it needs allow_breaking

    def __str__(self) -> str:
        return self.text

    @property
    def remarks(self) -> str:
        return ", ".join(["scans data"] * self.scans + ["breaking"] * self.breaking)


@dataclass(frozen=True)
class Plan:
    """True if the table differs from its contract."""

    table: str
    version: int | None
    steps: list[Step] = field(default_factory=list)
    drift: list[str] = field(default_factory=list)  # what was done to the table behind the contract's back
    obstacles: list[str] = field(default_factory=list)  # why `apply` would refuse
    not_valid: list[str] = field(default_factory=list)  # the rules that bind incoming rows only
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.steps or self.drift or self.obstacles)

    @property
    def is_empty(self) -> bool:
        return not self

    @property
    def headline(self) -> str:
        at = "there is no table yet" if self.version is None else f"at version {self.version}"
        if self.obstacles:
            return f"{self.table}: the contract cannot be applied {at}"
        if self.steps:
            return f"{self.table}: {count(len(self.steps), 'step')}; {at}"
        return (
            f"{self.table}: {'nothing to apply' if self.drift or self.version is None else 'under its contract'}; {at}"
        )

    @property
    def remarks(self) -> list[tuple[str, str]]:
        """All but the steps, each with a label."""
        advice = ["breaking steps need --allow-breaking, or allow_breaking=True"]
        labelled = {
            "cannot": self.obstacles,
            "drift": self.drift,
            "not valid": [f"{name} binds incoming rows only; stored rows may break it" for name in self.not_valid],
            "note": self.notes + advice * any(step.breaking for step in self.steps),
        }
        return [(label, text) for label, texts in labelled.items() for text in texts]

    def to_dict(self) -> dict[str, Any]:
        return {"is_empty": self.is_empty, **asdict(self)}

    def __str__(self) -> str:
        steps = grid([(step.text, step.remarks) for step in self.steps]) if self.steps else ""
        remarks = "\n".join(f"  {label}: {printable(text)}" for label, text in self.remarks)
        return "\n\n".join(filter(None, [printable(self.headline), steps, remarks]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return plan_html(self)
