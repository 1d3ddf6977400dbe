"""Remembers where the threads of earlier launches met, so that later ones can try other outcomes there."""

from collections import defaultdict

from goldenkit.backends.conditions import Order
from goldenkit.backends.interface import KernelCall
from goldenkit.backends.sim.executable import Executable
from goldenkit.backends.sim.narration import Narrator
from goldenkit.backends.sim.races import conflicts_of, subject_of


class Meetings:
    def __init__(self) -> None:
        self._sites: dict[str, set[int]] = defaultdict(set)  # by the subject of their clue
        self._blocks = (0, 0)
        self._within_a_warp = False

    def add(self, narrator: Narrator) -> None:
        for conflict in conflicts_of(narrator.launch):
            first, second = conflict.earlier, conflict.later
            sites = {narrator.launch.code[each.instruction].site for each in (first, second)}
            self._sites[subject_of(conflict, narrator.lines)] |= sites
            if first.block != second.block:
                self._blocks = self._blocks if any(self._blocks) else (first.block, second.block)
            # The engine varies which lane of a single store wins without going lane by lane.
            elif first.thread // 32 == second.thread // 32 and first.instruction != second.instruction:
                self._within_a_warp = True

    def prepare(self, build: Executable, call: KernelCall) -> Narrator:
        order, stale = call.conditions.order, call.conditions.stale
        pauses = {site for sites in self._sites.values() for site in sites if order is Order.INTERLEAVED}
        narrator = build.prepare(call, pauses, {site for subject in stale for site in self._sites.get(subject, ())})
        narrator.launch.lane_by_lane = self._within_a_warp and order is not Order.FORWARD and not stale
        narrator.launch.leaders = self._blocks if order is Order.INTERLEAVED else (0, 0)
        return narrator
