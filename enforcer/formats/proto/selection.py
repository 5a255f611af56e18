"""Selects the messages that become tables, and names the tables."""

import re
from collections import Counter
from pathlib import Path

from enforcer.formats.proto.linking import Linker
from enforcer.formats.proto.schema import Message, has_own_rules


def select_table_messages(linker: Linker) -> list[Message]:
    """Return each top-level message with fields, except RPC requests and responses that declare no rules.

    A nested message becomes a table only if it declares rules and no field references it.
    """
    messages = [message for file in linker.input_files for message in file.messages if message.fields]
    rpc_types = {
        linker.find_declaration(name, file, file.package) for file in linker.input_files for name in file.rpc_type_names
    }
    field_types = {
        linker.find_declaration(field.type_name, message.file, message.name)
        for message in messages
        for field in message.fields
    }

    def is_table(message: Message) -> bool:
        if message.is_nested:
            return message not in field_types and has_own_rules(message)
        is_rpc_envelope = message in rpc_types and message.name.endswith(("Request", "Response", "Reply"))
        return has_own_rules(message) or not is_rpc_envelope

    selected = set(filter(is_table, messages))
    # Keep an RPC envelope if nothing else is selected, or if the rules of a message nested in it depend on it.
    if not selected:
        return [message for message in messages if not message.is_nested]
    enclosing_names: set[str] = set()
    for message in messages:
        if message.is_nested and message in field_types and has_own_rules(message):
            name = message.name
            enclosing_names.update(name.rsplit(".", depth)[0] for depth in range(1, name.count(".") + 1))
    selected.update(message for message in messages if not message.is_nested and message.name in enclosing_names)
    return [message for message in messages if message in selected]


def assign_table_names(messages: list[Message]) -> dict[Message, str]:
    """Name each table in snake case (`line_item`). On a collision, prepend the package, and then the file name."""
    names = {message: _to_snake_case(message.name.removeprefix(f"{message.file.package}.")) for message in messages}
    for include_file_name in (False, True):
        name_counts = Counter(names.values())
        for message in messages:
            if name_counts[names[message]] > 1:
                prefix = f"{Path(message.file.name).stem}." if include_file_name else ""
                names[message] = _to_snake_case(prefix + message.name)
    return names


def _to_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|\W+", "_", name).lower()
