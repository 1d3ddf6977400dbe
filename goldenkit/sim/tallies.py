"""Asks the engine to tally a launch's instructions, and reads the tallies as coverage or as the growth of indices."""

import ctypes
from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

from goldenkit.core.coverage import FileCoverage
from goldenkit.core.files import shown
from goldenkit.device.launch import Peak
from goldenkit.sim.engine.abi import Event, Tally
from goldenkit.sim.lines import Lines
from goldenkit.sim.narration import Run
from goldenkit.sim.ptx.indices import indices_of
from goldenkit.sim.ptx.linking import Image
from goldenkit.sim.ptx.parser import Function, Statement

Tallies: TypeAlias = "ctypes.Array[Tally]"


def blank_tallies(image: Image) -> Tallies:
    return (Tally * len(image.code))()


def watching_indices(image: Image, access: int | None = None) -> Tallies:
    """Watches the steps to every index, or only those to the address of the instruction `access`."""
    if access is None:
        steps = {each: step for function in image.functions for each, step in indices_of(function).all_steps.items()}
    else:
        steps = indices_of(image.owners[access]).steps([image.statements[access]])
    tallies = blank_tallies(image)
    for statement, number in _last_instructions(image).items():
        if step := steps.get(statement):
            tallies[number].watched, tallies[number].is_signed = step.operation, step.is_signed
    return tallies


def kernel_key(image: Image) -> str:
    """Names a kernel alike in all its builds, unless Triton has given an argument of one 64 bits."""
    return f"{image.kernel.name} {sum(parameter.size == 8 for parameter in image.kernel.parameters)}"


def peaks(tallies: Tallies, run: Run) -> Iterator[tuple[str, Peak]]:
    """Yields each watched step. Its name is shared by its copies in an unrolled loop, and in other builds."""
    lines, image = run.lines, run.lines.image
    kernel = kernel_key(image)
    for number, tally in enumerate(tallies):
        if tally.watched:
            place, text = lines.of(Event(instruction=number)) or (lines.source.name, "")
            statement, indices = image.statements[number], indices_of(image.owners[number])
            facts = 32 - tally.is_signed, statement in indices.by_data, statement in indices.in_loops
            wrapped_in = run.who(tally.wrap) if tally.wrap.happened else ""
            yield f"{kernel} {place} {tally.watched} {facts}", Peak(kernel, place, text, tally.peak, *facts, wrapped_in)


def arguments(run: Run) -> Iterator[tuple[str, Peak]]:
    """Yields the bits of each 32-bit argument, or field of one, that leads to an index."""
    lines, image = run.lines, run.lines.image
    for (number, offset), (user, is_signed) in indices_of(image.kernel).arguments.items():
        if len(word := run.call.arguments[number][offset : offset + 4]) == 4:
            first = image.statements.index(user) if user in image.statements else 0
            place, text = lines.of(Event(instruction=first)) or (lines.source.name, "")
            peak = Peak(kernel_key(image), place, text, int.from_bytes(word, "little"), 32 - is_signed)
            yield f"{peak.kernel} {number} {offset}", peak


def coverage(tallies: Tallies, lines: Lines, *, other_kernels: bool) -> Iterator[FileCoverage]:
    """Counts threads by line and by branch. `other_kernels` adds those of the file that were not launched."""
    image, numbers = lines.image, lines.image.skipped | _last_instructions(lines.image)
    others = (image.module.functions[name] for name in image.module.kernels if name != image.kernel.name)
    for function in (*image.functions, *(others if other_kernels else [])):
        ran = {each: tallies[numbers[each]] for each in function.statements if each in numbers}
        yield from _function_coverage(function, ran, lines)


def _function_coverage(function: Function, ran: dict[Statement, Tally], lines: Lines) -> Iterator[FileCoverage]:
    own = {number: path for number, path in lines.paths.items() if path not in lines.source.library_headers}
    files: dict[int, FileCoverage] = {}
    at_column: Counter[object] = Counter()
    for previous, statement in zip([None, *function.statements], function.statements, strict=False):
        file, line = statement.place[0] if statement.place else (0, 0)
        if not line or file not in own:
            continue
        if file not in files:
            files[file] = FileCoverage(shown(own[file]), lines.source.texts[own[file]], {}, {})
        tally, counts = ran.get(statement, Tally()), files[file]
        counts.lines[line] = max(counts.lines.get(line, 0), tally.reached)
        if not previous or (previous.place, previous.column) != (statement.place, statement.column):
            at_column.clear()  # the next copy of an inlined function counts as the same branches
        if statement.opcode == "bra" and statement.guard:
            at_column[line] += 1
            name = f"{statement.column}.{at_column[line]}"
            taken, passed = counts.branches.setdefault(line, {}).get(name, (0, 0))
            counts.branches[line][name] = taken + tally.active, passed + tally.reached - tally.active
    return iter(files.values())


def _last_instructions(image: Image) -> dict[Statement, int]:
    """Those before it only prepare a statement's operands."""
    return {statement: number for number, statement in enumerate(image.statements)}
