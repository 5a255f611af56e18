"""Gives validators their functions."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

from enforcer.config import Config
from enforcer.contract.model import Scope, Severity, Tolerance, Validator
from enforcer.errors import ContractError, Fault
from enforcer.rules.compiler import compile_contract
from enforcer.rules.model import Rule, RuleSet, ValidatorRule
from enforcer.rules.naming import slug

Function = Callable[[Any], Any]


def with_imported(rules: RuleSet, config: Config) -> RuleSet:
    return replace(
        rules, rules=tuple(_imported(rule, config) if isinstance(rule, ValidatorRule) else rule for rule in rules.rules)
    )


def _imported(rule: ValidatorRule, config: Config) -> Rule:
    """A contract may come from another team, so it runs only the code that the configuration allows."""

    def fault(reason: str) -> ContractError:
        return ContractError(Fault(f'validator "{rule.name}" cannot be used: {reason}', rule.place))

    def require_allowed(module: str) -> None:
        if not any(f"{module}.".startswith(f"{allowed}.") for allowed in config.validators):
            raise fault(f'the configuration does not allow its module. Add "validators: [{module}]" to it.')

    module, name = re.split(r"[.:](?=\w+$)", rule.path)
    require_allowed(module)
    sys.path += [folder for folder in filter(None, [config.folder, os.getcwd()]) if folder not in sys.path]
    try:
        function = getattr(import_module(module), name)
    except Exception as error:
        raise fault(f"importing {rule.path} raised {type(error).__name__}: {error}") from error
    if not callable(function):
        raise fault(f"{rule.path} is not a function.")
    require_allowed(getattr(function, "func", function).__module__)  # or it could name whatever the module imports
    return replace(rule, function=function)


def _is_redefined(earlier: Any, later: Any) -> bool:
    """Closures from one factory share their name, and are different validators."""
    same = all(getattr(earlier, part, None) == getattr(later, part, None) for part in ("__module__", "__qualname__"))
    return earlier is later or (same and "<locals>" not in getattr(later, "__qualname__", "<locals>"))


def with_function(
    rules: RuleSet,
    function: Function,
    name: str | None,
    severity: Severity,
    scope: Scope,
    tolerance: float | str | None,
) -> RuleSet:
    """One that was added under the same name is replaced, as when a notebook's cell runs again."""
    if severity not in ("error", "warn") or scope not in ("batch", "result", "table"):
        raise ContractError("A validator's severity is error or warn, and its scope batch, result or table.")
    is_named, name = name is not None, slug(name or getattr(function, "__name__", "<lambda>"))
    if not is_named and name == "lambda":
        raise ContractError("A validator that has no name of its own needs name=.")
    try:
        allowed = (
            None
            if tolerance is None
            else Tolerance.parse(format(tolerance, "f") if isinstance(tolerance, float) else str(tolerance))
        )
    except ValueError as error:
        raise ContractError(f'validator "{name}" cannot be used: {error}') from None
    summary = " ".join((function.__doc__ or f"{name}() returns no row").strip().partition("\n\n")[0].split())
    declared = Validator(
        "python.function", name=name, severity=severity, scope=scope, tolerance=allowed, description=summary
    )
    contract = rules.contract
    alone = replace(
        contract, fields=(), primary_key=None, unique=(), references=(), checks=(), unenforced=(), audits=(declared,)
    )
    (rule,) = compile_contract(alone).audits
    assert isinstance(rule, ValidatorRule)
    others = [each for each in rules.rules if each.name != name]
    earlier = next((each for each in rules.rules if each.name == name), None)
    if earlier and not (
        isinstance(earlier, ValidatorRule)
        and not earlier.place
        and (is_named or _is_redefined(earlier.function, function))
    ):
        raise ContractError(f'{contract.name} already has a rule "{name}". Give the validator another name.')
    return replace(rules, rules=(*others, replace(rule, function=function)))
