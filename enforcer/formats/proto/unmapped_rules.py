"""Finds rules that map to no column, so that they are reported as unenforced."""

from collections.abc import Collection, Iterator

from enforcer.contract.model import Unenforced
from enforcer.formats.proto.linking import Linker
from enforcer.formats.proto.schema import Extension, Message, has_own_rules


def find_unmapped_rules(
    linker: Linker, mapped_messages: Collection[Message]
) -> Iterator[tuple[Message | None, Unenforced]]:
    """Yield each unmapped rule with the message it applies to. `mapped_messages` are those stored in some table."""
    for file in linker.input_files:
        for name, declaration in file.declarations.items():
            if isinstance(declaration, Message) and declaration not in mapped_messages and has_own_rules(declaration):
                reason = f"no table contains {name}, so its rules are not checked."
                yield declaration, Unenforced(reason, name=f"{name}_rules", place=declaration.location)
            elif isinstance(declaration, Extension) and declaration.field.options.get("(buf.validate.field)"):
                extendee = linker.find_declaration(declaration.extendee, file, declaration.scope)
                message = extendee if isinstance(extendee, Message) else None
                reason = f"{name} extends {declaration.extendee}, and an extension is not a column."
                yield message, Unenforced(reason, name=f"{name}_rules", place=declaration.field.location)
