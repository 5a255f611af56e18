"""Parses the source of one .proto file.

Uses the parse tree of proto-schema-parser, because that library's AST has no line numbers and does not decode escapes.
"""

import re
from collections.abc import Iterator
from typing import Any, NoReturn

from antlr4 import CommonTokenStream, InputStream, PredictionMode  # type: ignore[import-untyped]
from antlr4.error.ErrorListener import ErrorListener  # type: ignore[import-untyped]
from proto_schema_parser.antlr.ProtobufLexer import ProtobufLexer
from proto_schema_parser.antlr.ProtobufParser import ProtobufParser

from enforcer.errors import ContractError, Fault, Place
from enforcer.formats.proto.literals import parse_integer, unescape_string
from enforcer.formats.proto.schema import Declaration, Enum, Extension, Message, Option, ProtoField, ProtoFile

MAX_DEPTH = 32
MAX_TOKENS = 100_000
_MAX_DEPTH_MESSAGE = f"the nesting depth exceeds the limit of {MAX_DEPTH}."
_TOKEN = re.compile(r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|[\w.]+|\n|\S""", re.S)
# The grammar lacks this edition syntax, which does not affect data.
_UNSUPPORTED_EDITION_SYNTAX = re.compile(
    r"^[ \t]*(?:export|local)(?=[ \t]+(?:message|enum)[ \t]+\w+\s*\{)"
    r"|(?<=^import) +option\b|\breserved +[A-Za-z_][\w, ]*;",
    re.M,
)
ParseTree = Any  # the generated parser is untyped


def parse_file(file_name: str, source: str) -> ProtoFile:
    """Parse `source`. Raise ContractError for the first error."""
    preprocessor = _Preprocessor(file_name)
    code = preprocessor.strip_comments(source)
    lexer = ProtobufLexer(InputStream(_UNSUPPORTED_EDITION_SYNTAX.sub("", code)))
    parser: ParseTree = ProtobufParser(CommonTokenStream(lexer))
    parser._interp.predictionMode = PredictionMode.SLL
    for recognizer in (lexer, parser):
        recognizer.removeErrorListeners()
        recognizer.addErrorListener(_RaisingErrorListener(file_name))
    try:
        return _ParseTreeVisitor(file_name, preprocessor.comments_by_line).visit_file(parser.file_())
    except RecursionError:
        location = Place(file_name, parser.getCurrentToken().line)
        raise ContractError(Fault("the declaration is nested too deeply.", location)) from None


class _Preprocessor:
    """Removes comments, which the grammar allows in few positions, and enforces the size limits."""

    def __init__(self, file_name: str) -> None:
        self.comments_by_line: dict[int, str] = {}  # the leading or trailing comment of each line
        self._file_name = file_name
        self._leading_comment_words: list[str] = []
        self._line = 1
        self._last_code_line = self._last_comment_line = 0
        self._depth = self._token_count = 0

    def strip_comments(self, source: str) -> str:
        """Return `source` without comments and with the same line numbers, and fill `comments_by_line`."""
        return _TOKEN.sub(self._process_token, source)

    def _process_token(self, match: re.Match[str]) -> str:
        token = match[0]
        newline_count = token.count("\n")
        if token.startswith(("//", "/*")):
            self._record_comment(token)
            token = " " + "\n" * newline_count
        elif token != "\n":
            self._attach_leading_comment()
            self._validate_token(token)
        self._line += newline_count
        return token

    def _record_comment(self, comment: str) -> None:
        if comment.startswith("/*") and not comment[2:].endswith("*/"):
            raise self._build_error("unterminated block comment.")
        words = [word for line in comment.removesuffix("*/").split("\n") for word in line.lstrip("/* \t").split()]
        if self._last_code_line == self._line:
            self.comments_by_line.setdefault(self._line, " ".join(words))
            return
        if self._last_comment_line < self._line - 1:
            self._leading_comment_words = []
        self._leading_comment_words += words
        self._last_comment_line = self._line + comment.count("\n")

    def _attach_leading_comment(self) -> None:
        if self._leading_comment_words and self._last_comment_line >= self._line - 1:
            self.comments_by_line[self._line] = " ".join(self._leading_comment_words)
        self._leading_comment_words = []
        self._last_code_line = self._line

    def _validate_token(self, token: str) -> None:
        if token in ("{", "[", "<", "("):
            self._depth += 1
        elif token in ("}", "]", ">", ")"):
            self._depth -= 1
        self._token_count += 1
        if token[0] in "'\"":
            try:  # the lexer would reject an invalid escape without giving the reason
                unescape_string(token)
            except ValueError as error:
                raise self._build_error(str(error)) from None
        else:
            self._token_count += 2 * token.count(".")
        if self._depth > MAX_DEPTH:
            raise self._build_error(_MAX_DEPTH_MESSAGE)
        if self._token_count > MAX_TOKENS:
            raise self._build_error(f"the file exceeds the limit of {MAX_TOKENS:,} tokens.")

    def _build_error(self, message: str) -> ContractError:
        return ContractError(Fault(message, Place(self._file_name, self._line)))


class _RaisingErrorListener(ErrorListener):  # type: ignore[misc]
    def __init__(self, file_name: str) -> None:
        self.file_name = file_name

    def syntaxError(self, recognizer: Any, token: Any, line: int, column: int, message: str, error: object) -> NoReturn:
        token_text = token.text if token else message.partition(": ")[2]
        token_text = token_text.strip()[:40]
        unexpected = "end of file" if token_text == "<EOF>" else f'"{token_text}"'
        raise ContractError(Fault(f"invalid protobuf syntax: unexpected {unexpected}.", Place(self.file_name, line)))


def _get_rule_name(tree: ParseTree) -> str:
    """Return the name of the grammar rule that produced `tree`."""
    return type(tree).__name__.removesuffix("Context")


def _find_children(tree: ParseTree, *rule_suffixes: str) -> list[ParseTree]:
    return [child for child in tree.getChildren() if _get_rule_name(child).endswith(rule_suffixes)]


def _find_declarations(block: ParseTree, *rule_suffixes: str) -> list[ParseTree]:
    """Return the declarations in `block` whose grammar rule ends with one of `rule_suffixes`."""
    declarations = (element.getChild(0) for element in _find_children(block, "Element"))
    return [declaration for declaration in declarations if _get_rule_name(declaration).endswith(rule_suffixes)]


class _ParseTreeVisitor:
    def __init__(self, file_name: str, comments_by_line: dict[int, str]) -> None:
        self.file = ProtoFile(file_name)
        self.comments_by_line = comments_by_line
        self.default_presence = "IMPLICIT"  # for fields without a label

    def visit_file(self, tree: ParseTree) -> ProtoFile:
        file = self.file
        file.package = "".join(package.packageName().getText() for package in _find_declarations(tree, "PackageDecl"))
        for statement in _find_declarations(tree, "ImportDecl"):
            file.imports.append(_parse_string(statement.importedFileName().stringLiteral()).decode(errors="replace"))
        if tree.editionDecl():
            self.default_presence = _get_field_presence(self._parse_options(tree)) or "EXPLICIT"
        elif tree.syntaxDecl() and "proto2" in tree.syntaxDecl().getText():
            self.default_presence = "EXPLICIT"
        for service in _find_declarations(tree, "ServiceDecl"):
            for method in _find_declarations(service, "MethodDecl"):
                for rpc_type in _find_children(method, "Type"):
                    file.rpc_type_names.append(rpc_type.messageType().methodDeclTypeName().getText())
        self._visit_declarations(tree, file.package)
        return file

    def _get_location(self, tree: ParseTree) -> Place:
        return Place(self.file.name, tree.start.line)

    def _get_comment(self, tree: ParseTree) -> str | None:
        return self.comments_by_line.get(tree.start.line) or None

    def _build_error(self, tree: ParseTree, message: str) -> ContractError:
        return ContractError(Fault(message, self._get_location(tree)))

    def _add_declaration(self, tree: ParseTree, name: str, declaration: Declaration) -> None:
        if name in self.file.declarations:
            raise self._build_error(tree, f'"{name}" is declared twice.')
        self.file.declarations[name] = declaration

    def _visit_declarations(self, block: ParseTree, scope: str) -> None:
        for tree in _find_declarations(block, "MessageDecl", "EnumDecl", "ExtensionDecl"):
            if _get_rule_name(tree) == "MessageDecl":
                self._visit_message(tree, scope, tree.messageName().getText())
            elif _get_rule_name(tree) == "EnumDecl":
                self._visit_enum(tree, scope)
            else:
                for field in self._visit_fields(tree, scope):
                    extension = Extension(field, self.file, scope, tree.extendedMessage().getText())
                    self._add_declaration(tree, _qualify_name(scope, field.name), extension)

    def _visit_enum(self, tree: ParseTree, scope: str) -> None:
        values = {
            value.enumValueName().getText(): self._parse_integer(value.enumValueNumber())
            for value in _find_declarations(tree, "EnumValueDecl")
        }
        if not values:
            raise self._build_error(tree, "an enum needs at least one value.")
        name = _qualify_name(scope, tree.enumName().getText())
        self._add_declaration(tree, name, Enum(name, values))

    def _visit_message(self, tree: ParseTree, scope: str, simple_name: str) -> None:
        name = _qualify_name(scope, simple_name)
        options = self._parse_options(tree, include_compact=False)
        is_nested = scope != self.file.package
        message = Message(name, self.file, options, is_nested=is_nested, comment=self._get_comment(tree))
        self._add_declaration(tree, name, message)
        message.fields += self._visit_fields(tree, name)
        for oneof in _find_declarations(tree, "OneofDecl"):
            message.oneofs[oneof.oneofName().getText()] = self._parse_options(oneof)
        self._visit_declarations(tree, name)

    def _visit_fields(self, block: ParseTree, scope: str, oneof: str | None = None) -> Iterator[ProtoField]:
        for tree in _find_declarations(block, "FieldDecl", "GroupDecl", "OneofDecl"):
            if _get_rule_name(tree) == "OneofDecl":
                yield from self._visit_fields(tree, scope, tree.oneofName().getText())
            else:
                (field_tree,) = _find_children(tree, "WithCardinality") or [tree]
                yield self._visit_field(field_tree, scope, oneof)

    def _visit_field(self, tree: ParseTree, scope: str, oneof: str | None) -> ProtoField:
        name = tree.fieldName().getText()
        map_key_type = None
        if _get_rule_name(tree) == "MapFieldDecl":
            type_name = tree.mapType().typeName().getText()
            map_key_type = tree.mapType().mapKeyType().getText()
        elif _get_rule_name(tree).endswith("GroupDecl"):
            self._visit_message(tree, scope, name)
            type_name, name = name, name.lower()
        else:
            type_name = _find_children(tree, "TypeName")[0].getText()
        options = self._parse_options(tree, include_statements=False)
        label = "".join(cardinality.getText() for cardinality in _find_children(tree, "FieldCardinality"))
        presence = _get_field_presence(options) or self.default_presence
        if presence == "LEGACY_REQUIRED":
            label = "required"
        is_singular = not map_key_type and label != "repeated"
        return ProtoField(
            name=name,
            number=self._parse_integer(tree.fieldNumber()),
            type_name=type_name,
            label=label.replace("optional", ""),
            has_presence=is_singular and bool(label or oneof or presence == "EXPLICIT"),
            options=options,
            map_key_type=map_key_type,
            oneof=oneof,
            comment=self._get_comment(tree),
        )

    def _parse_options(
        self, tree: ParseTree, *, include_statements: bool = True, include_compact: bool = True
    ) -> Option:
        """Parse the options of `tree`. A group has both kinds: statements for its message, compact for its field."""
        option_trees = []
        if include_statements:
            option_trees += _find_declarations(tree, "OptionDecl")
        if include_compact:
            for compact_options in _find_children(tree, "CompactOptions"):
                option_trees += compact_options.compactOption()
        return Option("", self._get_location(tree), children=tuple(map(self._parse_option, option_trees)))

    def _parse_option(self, tree: ParseTree) -> Option:
        *parent_names, leaf_name = re.findall(r"\([^)]*\)|\w+", tree.optionName().getText().replace("(.", "("))
        if len(parent_names) > MAX_DEPTH:
            raise self._build_error(tree, _MAX_DEPTH_MESSAGE)
        (option,) = self._parse_values(
            self._expand_option_name(leaf_name), tree.optionValue(), self._get_location(tree)
        )
        for name in reversed(parent_names):
            option = Option(self._expand_option_name(name), option.location, children=(option,))
        return option

    def _expand_option_name(self, name: str) -> str:
        """Restore the prefix that a package under `buf` or `buf.validate` may omit from `name`."""
        match = re.fullmatch(r"\((validate\.)?(field|message|oneof|predefined)\)", name)
        if not match:
            return name
        omitted_prefix = "buf." if match[1] else "buf.validate."
        if f"{self.file.package}.".startswith(omitted_prefix):
            return f"(buf.validate.{match[2]})"
        return name

    def _parse_values(self, name: str, tree: ParseTree, location: Place) -> Iterator[Option]:
        rule_name = _get_rule_name(tree)
        if rule_name == "ScalarValue":
            string_literal = tree.stringLiteral()
            yield Option(name, location, _parse_string(string_literal) if string_literal else tree.getText())
        elif rule_name == "MessageTextFormat":
            children: list[Option] = []
            for field in tree.messageLiteralField():
                key = field.messageLiteralFieldName().getText().replace("[", "(").replace("]", ")")
                children += self._parse_values(key, field.value() or field.messageValue(), self._get_location(field))
            yield Option(name, location, children=tuple(children))
        else:
            for child in tree.getChildren(lambda child: hasattr(child, "start")):
                child_location = self._get_location(child) if rule_name.startswith("List") else location
                yield from self._parse_values(name, child, child_location)

    def _parse_integer(self, tree: ParseTree) -> int:
        try:
            return parse_integer(tree.getText())
        except ValueError as error:
            raise self._build_error(tree, str(error)) from None


def _qualify_name(scope: str, name: str) -> str:
    return f"{scope}.{name}".lstrip(".")


def _parse_string(tree: ParseTree) -> bytes:
    return b"".join(unescape_string(token.getText()[1:-1]) for token in tree.getChildren())


def _get_field_presence(options: Option) -> str:
    features = options.get("features")
    return features.get_text("field_presence") if features else ""
