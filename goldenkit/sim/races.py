"""Words the places where threads met with nothing to order them, and says what is missing there."""

from collections.abc import Iterator, Sequence
from functools import partial

from goldenkit.compile.emitted import EmittedSource
from goldenkit.device.clues import Clue, ClueKind
from goldenkit.sim.engine.abi import SHARED_WINDOW, Action, Conflict, Gap
from goldenkit.sim.lines import Lines
from goldenkit.sim.narration import VERBS, Run
from goldenkit.sim.ptx.dataflow import dataflow_of
from goldenkit.sim.ptx.forms import split_name
from goldenkit.sim.ptx.parser import bits_of


def subject_of(conflict: Conflict, lines: Lines) -> str:
    """Names a conflict by its two lines, so that it is the same one in any thread and launch."""
    return lines.source.name + " and".join(sorted(map(lines.at, (conflict.earlier, conflict.later))))


def by_subject(run: Run) -> dict[str, list[Conflict]]:
    """Groups the conflicts of a run that its user can do something about. In each group the most telling is first."""
    groups: dict[str, list[Conflict]] = {}
    # Of the conflicts between two lines, the one between the furthest threads says what would order them all.
    for conflict in sorted(run.conflicts, key=lambda each: (not each.gap, each.gap != Gap.WAIT, -_distance(each))):
        if not _is_compilers_own(conflict, run.lines):
            groups.setdefault(subject_of(conflict, run.lines), []).append(conflict)
    return groups


def clues_of(subject: str, conflicts: Sequence[Conflict], run: Run) -> Iterator[Clue]:
    for conflict in conflicts:
        actions, kind = {conflict.earlier.action, conflict.later.action}, ClueKind.CONFLICT
        if conflicts[0].gap == Gap.WAIT != conflict.gap:
            return
        if Action.WRITE not in actions:
            kind = ClueKind.READ_OF_ATOMIC
        elif Action.READ in actions and conflict.later.address >= SHARED_WINDOW and conflict.gap == Gap.EVERYTHING:
            kind = ClueKind.MISSING_BARRIER
        yield Clue(kind, subject, partial(describe, conflict, run), is_race=bool(conflict.gap))


def _is_compilers_own(conflict: Conflict, lines: Lines) -> bool:
    """Triton has all the threads that hold a copy of a value store it in shared memory, by one instruction."""
    first, second = conflict.earlier, conflict.later
    is_one_store = first.instruction == second.instruction and first.action == second.action == Action.WRITE
    return (
        isinstance(lines.source, EmittedSource)
        and lines.source.by_triton
        and is_one_store
        and second.address >= SHARED_WINDOW
    )


def describe(conflict: Conflict, run: Run) -> str:
    first, second, lines = conflict.earlier, conflict.later, run.lines
    if conflict.gap == Gap.WGMMA_FENCE:
        return f"{run.who(second)} began a wgmma{lines.at(second)} on registers that it had set. Missing: wgmma.fence"
    if not second.address:
        deed = "used an accumulator" if second.action == Action.READ else "overwrote one of its registers"
        return (
            f"{run.who(second)} {deed}{lines.at(second)}, while the wgmma{lines.at(first)} was in flight. "
            "Missing: wgmma.wait_group"
        )
    between = "no barrier between" if first.block == second.block else "nothing to order the two blocks"
    between = {Gap.WAIT: "the first still in flight", Gap.PROXY_FENCE: "the second by the asynchronous proxy"}.get(
        conflict.gap, between
    )
    return (
        f"{run.who(first)} {VERBS[first.action]} {_element(conflict, run)}{lines.at(first)}, and "
        f"{run.who(second)} {VERBS[second.action]} it{lines.at(second)}, with {between}. "
        f"Missing: {_missing(conflict, lines)}"
    )


def _distance(conflict: Conflict) -> int:
    first, second = conflict.earlier, conflict.later
    return 2 if first.block != second.block else int(first.thread // 32 != second.thread // 32)


def _element(conflict: Conflict, run: Run) -> str:
    """PTX has the size of an array but not its type, so the access's own type stands in."""
    event, statements = conflict.later, run.lines.image.statements
    types = (split_name(statements[each.instruction].form).types for each in (conflict.earlier, event))
    width, span = min((bits_of(each[0]) // 8 for each in types if each), default=1), run.nearest(event.address)
    index = f" ({width}-byte element {(event.address - span.address) // width})"
    return run.place(event) + (index if width > 1 and span.element_bits == 8 else "")


def _missing(conflict: Conflict, lines: Lines) -> str:
    distance, events = _distance(conflict), (conflict.earlier, conflict.later)
    fence = "__threadfence()" if distance == 2 else "__threadfence_block()"
    barrier = ("__syncwarp()", "__syncthreads()", "a second kernel, grid.sync(), or a flag with fences")[distance]
    if distance == 2 and conflict.later.address >= SHARED_WINDOW:
        barrier = "cluster.sync()"
    if conflict.gap == Gap.WAIT:
        form = lines.image.statements[conflict.earlier.instruction].form
        if form.startswith("cp.async.bulk") and "bulk_group" in form and conflict.earlier.action == Action.WRITE:
            return "cp.async.bulk.wait_group, without .read"
        wait = "for this phase of its mbarrier" if "mbarrier" in form else "that covers its group"
        return f"a wait {wait}, and a barrier after that if another thread does the waiting"
    if conflict.gap == Gap.PROXY_FENCE:
        return "fence.proxy.async, after the store"
    if conflict.gap == Gap.SCOPE:
        return "a wider scope, since a fence or an atomic there holds for its own block only"
    if conflict.gap == Gap.READERS_FENCE:
        return f"the reader's fence, a {fence} after it sees the flag; or a volatile read"
    if conflict.gap == Gap.LOCKS_FENCE:
        return f"the reader's fence, a {fence} after it takes the lock"
    if conflict.gap in (Gap.WRITERS_FENCE, Gap.NONE):
        return f"the writer's fence, a {fence} before it raises the flag" + (f"; or {barrier}" if distance < 2 else "")
    statements = [lines.image.statements[each.instruction] for each in events]
    stores = [each for each in statements if each.opcode == "st"]
    addresses = {"".join(each.operands[each.opcode != "st" :][:1]) for each in statements}
    flow = dataflow_of(lines.image.owners[conflict.later.instruction])
    is_update = len(addresses) == 1 and stores and flow.is_update(stores[0])
    if is_update or (distance == 2 and Action.ATOMIC in (each.action for each in events)):
        return "an atomic"
    return "a test that lets only one thread write it" if statements[0] is statements[1] else barrier
