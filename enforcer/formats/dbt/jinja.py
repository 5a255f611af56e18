"""Evaluates the simple Jinja of a properties file without executing it. Anything unsupported stays unresolved."""

import ast
import os
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

JINJA_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TAG = re.compile(r"\{%-?\s*raw\s*-?%\}(.*?)\{%-?\s*endraw\s*-?%\}|\{\{-?(.*?)-?\}\}|\{#.*?#\}|\{%", re.DOTALL)
_BARE_CALL = re.compile(r"\s*(?:env_var|ref|var|source|doc)\s*\(.+\)\s*", re.DOTALL)
_CONSTANTS = {"true": True, "false": False, "none": None}
_FILTERS = ("as_bool", "as_number", "as_native", "as_text", "int", "string", "trim")
_MACROS = {
    **{f"type_{name}": name for name in ("string", "int", "bigint", "boolean", "timestamp")},
    "type_float": "double",
    "type_numeric": "decimal(28,6)",
    "type_datetime": "datetime",
    **dict.fromkeys(["current_timestamp", "now"], "current_timestamp"),
    "today": "current_date",
    "yesterday": "(current_date - interval '1' day)",
}
_PACKAGES = ("dbt", "dbt_utils", "dbt_date", "dbt_expectations")
_MAX_RENDERED_LENGTH = 1_000_000
_MAX_VARIABLE_DEPTH = 4


class UnresolvedJinjaError(ValueError):
    def __init__(self, template: str) -> None:
        template = " ".join(template.split())
        if len(template) >= 100:
            template = template[:97] + "..."
        super().__init__(f"only dbt can evaluate {template}")


def escape_jinja(text: str, *, bare_calls: bool = False) -> str:
    """Return a template that renders as `text`."""
    if not re.search(r"\{[{%#]", text) and not (bare_calls and _BARE_CALL.fullmatch(text)):
        return text
    # A raw block cannot contain "endraw", so that keyword is split across two blocks.
    return "{% raw %}" + text.replace("endraw", "end{% endraw %}{% raw %}raw") + "{% endraw %}"


def unescape_jinja(template: str) -> str:
    return _TAG.sub(lambda match: match[0] if match[1] is None else match[1], template)


def parse_expression(expression: str) -> ast.expr:
    """Parse a Jinja expression as Python, after rewriting the "~" operator and line breaks in strings."""
    python_source = re.sub(f"{JINJA_STRING}|~", _convert_token_to_python, expression, flags=re.DOTALL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # invalid escape sequences such as \d
            return ast.parse(f"({python_source}\n)", mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise UnresolvedJinjaError(expression) from None


def _convert_token_to_python(match: re.Match[str]) -> str:
    return "+" if match[0] == "~" else match[0].replace("\n", "\\n")


@dataclass
class JinjaEvaluator:
    """Renders templates. `ref()` and `source()` evaluate to the table placeholder `{name}`."""

    adapter: str = "spark"
    variables: Mapping[str, Any] = field(default_factory=dict)
    find_doc: Callable[[str], str | None] = lambda name: None
    resolve_ref: Callable[[str, str | None], str] = lambda name, version: name
    resolve_source: Callable[[str, str], str] = lambda source, name: name
    this: str | None = None
    _variable_depth: int = 0

    def render(self, value: Any, *, bare_calls: bool = False) -> Any:
        """Render the strings in `value`, or raise UnresolvedJinjaError.

        A string that is a single expression may evaluate to a list. `bare_calls` also accepts calls without
        braces, as dbt does in test arguments.
        """
        if isinstance(value, list):
            return [self.render(item, bare_calls=bare_calls) for item in value]
        if isinstance(value, dict):
            return {key: self.render(item, bare_calls=bare_calls) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        if bare_calls and _BARE_CALL.fullmatch(value):
            return self._evaluate_expression(value)
        if (match := _TAG.match(value.strip())) and match[0] == value.strip() and match[2]:
            return self._evaluate_expression(match[2])
        rendered = _TAG.sub(self._render_tag, value)
        if len(rendered) > _MAX_RENDERED_LENGTH:
            raise UnresolvedJinjaError(value)
        return rendered

    def try_render_string(self, value: object) -> str | None:
        """Render `value`. Return None if it is unresolved or the result is not a string."""
        try:
            rendered = self.render(value)
        except UnresolvedJinjaError:
            return None
        return rendered if isinstance(rendered, str) else None

    def render_or_keep_source(self, value: object) -> str:
        """Render `value` as a string, falling back to its template source."""
        rendered = self.try_render_string(value)
        return str(value) if rendered is None else rendered

    def evaluate(self, node: ast.expr) -> Any:
        """Return the value of `node` with scalars as strings, like the values of a properties file."""
        try:
            return _stringify_scalars(self._evaluate_node(node))
        except TypeError, LookupError, RecursionError:
            raise UnresolvedJinjaError("the expression") from None

    def _render_tag(self, match: re.Match[str]) -> str:
        if match[0] == "{%":
            raise UnresolvedJinjaError(match.string[match.start() :])
        raw_content, expression = match.groups()
        if expression is None:
            return raw_content or ""
        return str(self._evaluate_expression(expression))

    def _evaluate_expression(self, expression: str) -> Any:
        try:
            return self.evaluate(parse_expression(expression))
        except UnresolvedJinjaError:
            raise UnresolvedJinjaError("{{ " + expression + " }}") from None

    def _evaluate_node(self, node: ast.expr) -> Any:
        """Evaluate `node`. Raise LookupError for unsupported syntax or an unknown name."""
        match node:
            case ast.Constant(value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.Name("this") if self.this:
                return "{this}"
            case ast.Name(name):
                return _CONSTANTS[name.lower()]
            case ast.Attribute(ast.Name("target"), "type"):
                return self.adapter
            case ast.List(items) | ast.Tuple(items):
                return list(map(self._evaluate_node, items))
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return {self.evaluate(key): self._evaluate_node(value) for key, value in pairs if key}
            case ast.Call(ast.Attribute(ast.Name(package), name), [], []) if package in _PACKAGES:
                return _MACROS[name]
            case ast.Call(ast.Name(name), arguments, keywords):
                kwargs = {keyword.arg: self._evaluate_node(keyword.value) for keyword in keywords}
                return self._call_function(name, list(map(self._evaluate_node, arguments)), kwargs)
        return self._evaluate_operator(node)

    def _evaluate_operator(self, node: ast.expr) -> Any:
        match node:
            case ast.IfExp(test, if_true, if_false):
                return self._evaluate_node(if_true if _is_truthy(self._evaluate_node(test)) else if_false)
            case ast.UnaryOp(ast.Not(), operand):
                return not _is_truthy(self._evaluate_node(operand))
            case ast.BoolOp(operator, [first, *rest]):
                result = self._evaluate_node(first)
                for operand in rest:
                    if _is_truthy(result) == isinstance(operator, ast.And):
                        result = self._evaluate_node(operand)
                return result
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]):
                return (self.evaluate(left) == self.evaluate(right)) == isinstance(operator, ast.Eq)
            case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [right]):
                return (self.evaluate(left) in self.evaluate(right)) == isinstance(operator, ast.In)
            case ast.BinOp(operand, ast.BitOr(), ast.Name(name)) if name in _FILTERS:
                value = self._evaluate_node(operand)
                return _coerce_boolean(value) if name == "as_bool" else value
        raise LookupError

    def _call_function(self, name: str, args: list[Any], kwargs: Mapping[str | None, Any]) -> Any:
        defaults = args[1:]
        if "default" in kwargs:
            defaults.append(kwargs["default"])
        match name, args:
            case "ref", [str(model)] | [_, str(model)]:
                version = _stringify_scalars(kwargs.get("v", kwargs.get("version")))
                return "{" + self.resolve_ref(model, version) + "}"
            case "source", [str(source), str(table)]:
                return "{" + self.resolve_source(source, table) + "}"
            case "doc", [str(block)] | [_, str(block)] if (doc := self.find_doc(block)) is not None:
                return doc
            case "env_var", [str(variable), *_] if not variable.startswith("DBT_ENV_SECRET"):
                return os.environ[variable] if variable in os.environ else defaults[0]
            case "var", [str(variable), *_] if self._variable_depth < _MAX_VARIABLE_DEPTH:
                self._variable_depth += 1
                try:
                    value = self.render(self.variables[variable]) if variable in self.variables else defaults[0]
                    return _coerce_boolean(value)
                finally:
                    self._variable_depth -= 1
        if name.startswith("type_"):
            return _MACROS[name]
        raise LookupError


def _is_truthy(value: Any) -> bool:
    # Variables are loaded as strings, so 0 cannot be distinguished from "0", nor false from "no".
    if isinstance(value, str) and value.lower() in ("0", "0.0", "no", "off"):
        raise LookupError
    return bool(value)


def _coerce_boolean(value: Any) -> Any:
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return _CONSTANTS[value.lower()]
    return value


def _stringify_scalars(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_stringify_scalars, value))
    if isinstance(value, dict):
        return {key: _stringify_scalars(item) for key, item in value.items()}
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)
