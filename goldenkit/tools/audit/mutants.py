"""Lists the mutants of a source file."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from tree_sitter import Node

from goldenkit.compile.tree import ancestors, descendants, parse, text_of
from goldenkit.tools.audit.faults import OF_MEMORY_MODEL, Fault, faults_at
from goldenkit.tools.audit.syntax import Definition, top_level

_NOT_BEHAVIOUR = ("static_assert_declaration", "alignas_qualifier", "attribute_specifier", "attribute_declaration")
_DIAGNOSTICS = ("assert", "printf")
_LONGEST_CONTEXT = 72  # bytes of source around a fault in its diff


class Edit(Struct, frozen=True):
    start: int  # in bytes
    end: int
    text: str

    def applied(self, source: str) -> str:
        """Later lines keep their numbers."""
        code = source.encode(errors="surrogateescape")
        lost = code.count(b"\n", self.start, self.end) - self.text.count("\n")
        before, after = (part.decode(errors="surrogateescape") for part in (code[: self.start], code[self.end :]))
        # The spaces stop a new operator from fusing with its neighbour.
        return f"{before} {self.text} " + "\n" * lost + after


class Mutant(Struct, frozen=True):
    path: Path
    line: int
    fault: str
    before: str
    after: str
    edit: Edit
    # A trap in the fault's place, which changes the machine code exactly if that place is compiled.
    # None where no code can stand: in data, a macro or a constant of the file.
    probe: Edit | None
    generic: bool  # the faulty expression names a template parameter
    definition: Definition
    statement: range  # the lines of the one that it is in; it has no effect unless that runs
    in_launcher: bool


def read_file(path: Path, source: str) -> tuple[list[Definition], list[Mutant]]:
    code = source.encode(errors="surrogateescape")
    definitions = []
    mutants: dict[Edit, Mutant] = {}
    for node in top_level(parse(code)):
        definitions.append(definition := Definition.of(node))
        for fault, offset in _faults_in(node, 0):
            mutant = _mutant(path, code, fault, offset, definition)
            if mutant.before != mutant.after:
                mutants.setdefault(mutant.edit, mutant)
    return definitions, sorted(mutants.values(), key=lambda mutant: mutant.edit.start)


def _faults_in(root: Node, offset: int) -> Iterator[tuple[Fault, int]]:
    """Each with the distance from its tree's offsets to the file's."""
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type in ("preproc_def", "preproc_function_def"):
            yield from _faults_in_macro(node.child_by_field_name("value"))
        elif not _is_exempt(node):
            yield from ((fault, offset) for fault in faults_at(node))
            tested = node.child_by_field_name("condition") if node.type.startswith("preproc_") else None
            pending += [child for child in reversed(node.named_children) if child != tested]


def _faults_in_macro(body: Node | None) -> Iterator[tuple[Fault, int]]:
    """The grammar leaves a macro's body as text, so it is parsed again as a function's."""
    if body and body.text:
        opening = b"void macro() {"
        code = body.text.replace(b"\\\r\n", b"   ").replace(b"\\\n", b"  ")
        yield from _faults_in(parse(opening + code + b"\n;}"), body.start_byte - len(opening))


def _is_exempt(node: Node) -> bool:
    called = text_of(node.child_by_field_name("function")) if node.type == "call_expression" else ""
    return node.type in _NOT_BEHAVIOUR or called in _DIAGNOSTICS


def _mutant(path: Path, code: bytes, fault: Fault, offset: int, definition: Definition) -> Mutant:
    target, context = fault.target, _context(fault.expression)
    start, end = target.start_byte + offset, target.end_byte + offset
    partial = context.type in ("condition_clause", "init_declarator")
    opening = context.parent if context.parent and partial else context
    lead, tail = (
        part.decode(errors="replace")
        for part in (code[opening.start_byte + offset : start], code[end : context.end_byte + offset])
    )
    before = " ".join((lead + text_of(target) + tail).split())
    after = " ".join((lead + (fault.shown or fault.text) + tail).split())
    # Within a macro, only a continued line may break.
    text = fault.text + "\\\n" * code.count(b"\n", start, end) if offset else fault.text
    line, probe = code.count(b"\n", 0, start) + 1, None if offset else _probe(fault)
    generic = _names_a_template_parameter(fault.expression)
    statement = range(0) if offset else _statement_lines(fault.expression)
    edit, in_launcher = Edit(start, end, text), _is_in_launcher(fault.expression)
    probe = None if in_launcher else probe
    return Mutant(path, line, fault.kind, before, after, edit, probe, generic, definition, statement, in_launcher)


def _is_in_launcher(node: Node) -> bool:
    functions = (above for above in ancestors(node) if above.type == "function_definition")
    return any("<<<" in text_of(function) for function in functions)


def _statement_lines(node: Node) -> range:
    """A `case` label decides whether its statements run, so it belongs to the `switch`."""
    for above in (node, *ancestors(node)):
        if above.type.endswith("_statement") and above.type != "case_statement":
            return range(above.start_point.row + 1, above.end_point.row + 2)
    return range(0)


def _names_a_template_parameter(node: Node) -> bool:
    def names(root: Node | None) -> set[str]:
        return {text_of(part) for part in (descendants(root) if root else ()) if part.type.endswith("identifier")}

    templates = (above for above in ancestors(node) if above.type == "template_declaration")
    return any(names(template.child_by_field_name("parameters")) & names(node) for template in templates)


def _context(node: Node) -> Node:
    """As much of the surrounding statement as is short."""
    for above in ancestors(node):
        whole = node.type.endswith(("statement", "declaration")) or above.type in ("compound_statement", "ERROR")
        if whole or above.end_byte - above.start_byte > _LONGEST_CONTEXT or "\n" in text_of(above):
            break
        node = above
    return node


def _probe(fault: Fault) -> Edit | None:
    node, around = fault.expression, list(ancestors(fault.expression))
    is_data = any(
        above.type == "initializer_list" or (above.type == "declaration" and "static" in text_of(above).split())
        for above in around
    )
    is_type = fault.kind in OF_MEMORY_MODEL and node.type != "call_expression"
    if is_data or is_type or not any(above.type == "compound_statement" for above in around):
        return None
    is_dropped = fault.target == node and not fault.text
    return Edit(node.start_byte, node.end_byte, "__trap()" if is_dropped else f"(__trap(), {text_of(node)})")
