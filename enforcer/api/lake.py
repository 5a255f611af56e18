"""The entry point: a set of contracts, and where their tables live."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from pyspark.sql import SparkSession

from enforcer.api.table import Table
from enforcer.api.validators import with_imported
from enforcer.config import Config, load_config
from enforcer.errors import ContractViolation, EnforcerError
from enforcer.formats.loading import Contracts, ContractSources, PathLike
from enforcer.reporting.alerts import Alerts
from enforcer.reporting.plan import Plan
from enforcer.reporting.report import Report
from enforcer.reporting.summary import Step, Summary
from enforcer.schedule import parents_first, schedule
from enforcer.writing.target import Progress, Target, no_progress

NEXT_TABLE = "table "  # and its name: the step that `progress` is told as a run moves on


class Enforcer:
    """Tables under contract.

    `contracts` is a file, a folder, YAML text, a dict or a list of them. Tables live at `<warehouse>/<name>`; without a
    warehouse they are catalog tables, in `namespace` if one is given. `alerts`, `validators`, `history` and `dialect`
    are as in the configuration. `progress` is told each step of a write.
    """

    def __init__(
        self,
        spark: SparkSession,
        contracts: ContractSources | Contracts,
        warehouse: PathLike | None = None,
        *,
        namespace: str | None = None,
        alerts: Sequence[str] | None = None,
        validators: Sequence[str] | None = None,
        history: bool | None = None,
        dialect: str | None = None,
        config: Config | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.spark = spark
        config = (config or Config()).moved(warehouse, namespace)
        config = config.overridden(
            alerts=_listed(alerts), validators=_listed(validators), history=history, dialect=dialect
        )
        self._contracts = contracts if isinstance(contracts, Contracts) else config.load_contracts(contracts)
        self._config = config.knowing(self._contracts)
        self._progress = progress or no_progress
        self._tables: dict[str, Table] = {}

    @classmethod
    def from_config(
        cls,
        spark: SparkSession,
        path: PathLike = "conf/enforcer.yaml",
        env: str | None = None,
        *,
        contracts: ContractSources | None = None,
        warehouse: PathLike | None = None,
    ) -> Enforcer:
        """Arguments win over the environment's block, which wins over the rest of the file."""
        config = load_config(path, env)
        return cls(spark, config.load_contracts(contracts), warehouse, config=config)

    @property
    def tables(self) -> list[str]:
        """The names of the tables that have a contract."""
        return self._contracts.names

    def table(self, name: str) -> Table:
        """The same handle each time, so that a validator holds for every write."""
        rules, config = self._contracts[name], self._config
        name = rules.contract.name
        if name not in self._tables:
            addresses = [*config.alerts, *config.table(name).alerts]
            target = Target(
                with_imported(rules, config),
                config.location(name),
                self._contracts,
                config.location,
                self._progress,
                keeps_history=config.history,
                alerts=Alerts(addresses) if addresses else None,
            )
            self._tables.setdefault(name, Table(self.spark, target, config))
        return self._tables[name]

    def run(self, select: Sequence[str] = (), batch_id: str | None = None) -> Summary:
        """Loads each table that has a source, after those that it needs. A failure stops only its descendants.

        `select` holds names; `+name` adds what a table needs, and `name+` what needs it.
        """
        order = schedule(self._contracts, self._config, _listed(select) or ())
        return self._each(order, lambda table: table.load(batch_id=batch_id))

    def audit(self, tables: Sequence[str] = (), where: str | None = None) -> Summary:
        """Audits these stored tables, or all."""
        return self._each(dict.fromkeys(self._names(tables), ()), lambda table: table.audit(where))

    def plan(self, tables: Sequence[str] = ()) -> list[Plan]:
        """What `apply` would do to these tables, or to all."""
        return [self.table(name).plan() for name in parents_first(self._contracts, self._names(tables))]

    def apply(self, tables: Sequence[str] = (), validate: bool = True, allow_breaking: bool = False) -> Summary:
        """Applies the contracts of these tables, or of all, parents first. A failure stops only its descendants."""
        order = parents_first(self._contracts, self._names(tables))
        return self._each(order, lambda table: table.apply(validate, allow_breaking))

    def _names(self, tables: Sequence[str]) -> list[str]:
        return [self._contracts[name].contract.name for name in _listed(tables) or self.tables]

    def _each(self, order: Mapping[str, Sequence[str]], action: Callable[[Table], Report]) -> Summary:
        steps: dict[str, Step] = {}
        for name, needs in order.items():
            step = Step(name, blocked_by=next((other for other in needs if steps[other].outcome != "ok"), None))
            try:
                if not step.blocked_by:
                    self._progress(NEXT_TABLE + name)
                    step = replace(step, report=action(self.table(name)))
            except ContractViolation as refusal:
                step = replace(step, report=refusal.report)
            except EnforcerError as error:
                step = replace(step, error=error)
            steps[name] = step
        return Summary(list(steps.values()))


def _listed(texts: Sequence[str] | None) -> tuple[str, ...] | None:
    return None if texts is None else (texts,) if isinstance(texts, str) else tuple(texts)
