"""Tells which definitions a kernel can reach."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from tree_sitter import Node

from goldenkit.compile.source import bare_name
from goldenkit.compile.tree import descendants, text_of

_CONTAINERS = ("translation_unit", "namespace_definition", "linkage_specification", "declaration_list")
_CONDITIONALS = ("preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif", "preproc_elifdef")
_MACROS = ("preproc_def", "preproc_function_def")
_WORD = re.compile(r"[A-Za-z_]\w*")


def top_level(node: Node) -> Iterator[Node]:
    """Functions, types, variables and macros, whatever namespace or #if they stand in."""
    if node.type in (*_CONTAINERS, *_CONDITIONALS):
        heading = [node.child_by_field_name(field) for field in ("name", "condition", "value")]
        for child in node.named_children:
            if child not in heading:
                yield from top_level(child)
    elif node.type != "comment":
        yield node


class Definition(Struct, frozen=True):
    names: frozenset[str]  # none when it can be used without being named, as an operator is
    mentions: frozenset[str]

    @classmethod
    def of(cls, node: Node) -> "Definition":
        leaves = (text_of(part) for part in descendants(node) if part.type.endswith(("identifier", "preproc_arg")))
        mentions = frozenset(word for text in leaves for word in _WORD.findall(text))
        while node.type == "template_declaration":
            node = node.named_children[-1]
        if node.type == "function_definition":
            function = next((part for part in descendants(node) if part.type == "function_declarator"), node)
            name = text_of(function.child_by_field_name("declarator"))
            return cls(frozenset(() if "operator" in name else _WORD.findall(name)), mentions)
        if node.type in (*_MACROS, "struct_specifier", "class_specifier"):
            pasting = node.type in _MACROS and "##" in text_of(node)
            return cls(
                frozenset(_WORD.findall(text_of(node.child_by_field_name("name")))),
                mentions | {_ANYTHING} if pasting else mentions,
            )
        return cls(mentions, mentions)


_ANYTHING = "##"


def reachable(definitions: Sequence[Definition], kernel: str, options: Sequence[str]) -> set[Definition]:
    """By name alone, so it may hold too much but not too little."""
    words = set(_WORD.findall(" ".join([kernel, *(option for option in options if option.startswith("-D"))])))
    bare = bare_name(kernel)
    if not any(bare in definition.names for definition in definitions):
        return set(definitions)
    reached: set[Definition] = set()
    while more := {d for d in definitions if d not in reached and (not d.names or d.names & words)}:
        reached |= more
        words.update(*(definition.mentions for definition in more))
    return set(definitions) if _ANYTHING in words else reached
