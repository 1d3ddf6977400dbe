"""What a worker does for `gen`: it takes a case's snapshots from its kernel."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from goldenkit.comparison.judge import judge_output
from goldenkit.comparison.rules.expect import Expect, compared_mask, form
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.comparison.rules.values import count_marked, same_bits
from goldenkit.core.codec import encode
from goldenkit.core.digests import digest
from goldenkit.core.dtypes import Array, leaves, scalar
from goldenkit.core.errors import StoreError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.core.structs import replace
from goldenkit.core.words import counted
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.formats.manifest import Manifest
from goldenkit.store.names import MANIFEST, data_file, golden_name
from goldenkit.suite.goldens.generate import Draft
from goldenkit.suite.run.jobs import TaskContext
from goldenkit.suite.run.tasks import judge_and_explain, runner_for
from goldenkit.workers.messages import Done


class Record(Struct, frozen=True):
    """Writes a case's files with what its kernel gives, if every launch passes. It answers whether they changed."""

    seed: int
    foreign_names: bool
    accept: bool  # a snapshot may be replaced by one that is beyond its rule

    def __call__(self, given: TaskContext) -> Done:
        directory = CaseDirectory(given.options.store.root / given.case.id)
        draft = Draft.of(given.case, directory, self.seed)
        runner = runner_for(given, draft.tensors)
        done = judge_and_explain(given, runner, draft.notes)
        if done.result.status is not Status.PASS:
            return replace(done, answer=False)
        tensors, names = runner.tensors, sorted(draft.tensors.snapshots)
        judged = [change for name in names if (change := _change(name, tensors, directory, draft.previous))]
        changes = tuple(finding for finding, _ in judged)
        if not self.accept and any(needs_consent for _, needs_consent in judged):
            note = (
                f"kept its snapshot. If the kernel's new values are right: {given.options.store.acceptance(given.case)}"
            )
            return Done(CaseResult(given.case.id, Status.FAIL, changes, (note,)))
        wrote, notes = replace(draft, tensors=tensors).write(
            foreign_names=self.foreign_names, recorded_on=given.options.backend
        )
        notes = [*notes, *done.result.notes]
        if wrote:
            notes.append(f"recorded its snapshot on {given.options.backend}")
        notes += (note for name in names for note in suspicions(name, tensors))
        result = CaseResult(given.case.id, Status.PASS, (*done.result.findings, *changes), tuple(dict.fromkeys(notes)))
        return Done(result, answer=wrote)


def _change(
    name: str, now: Tensors, directory: CaseDirectory, previous: Manifest | None
) -> tuple[Finding, bool] | None:
    """Says how a new snapshot differs from the golden that it replaces, and whether that takes --accept."""
    expect, title = now.outputs[name], f"the snapshot {golden_name(name)} has new bytes"
    new = digest(encode(expect.array))
    if not previous or name not in previous.outputs:
        if directory.has_manifest and directory.digest_of(data_file(golden_name(name))) not in (None, new):
            return Finding(Kind.DRIFT, f"{title}, and {MANIFEST} does not describe the old ones", subject=name), True
        return None
    entry = previous.outputs[name]
    if previous.files[entry.golden].digest == new:
        return None
    stored_inputs = {each: previous.files[file].digest for each, file in previous.inputs.items()}
    if stored_inputs != {each: digest(encode(array)) for each, array in now.inputs.items()}:
        return Finding(Kind.DRIFT, f"{title}: its inputs changed too, so the two cannot be compared", (), name), False
    try:
        old = directory.read_file(previous, entry.golden)
    except StoreError:
        return Finding(Kind.DRIFT, f"{title}: the old {entry.golden} is not here to compare with", (), name), True
    if form(old) != form(expect.array):
        return Finding(Kind.DRIFT, f"{title}: it was {form(old)} and is now {form(expect.array)}", (), name), True
    # The stored rule and masks decide, since a change that loosens them may well come with a broken kernel.
    options = {key: directory.read_file(previous, entry.files[key]) for key in entry.files.keys() - {"start"}}
    stored = Expect(old, rule=entry.rule, axes=expect.axes, **{"atol": entry.atol, **options})
    compared = compared_mask(stored)
    differing = count_marked(np.asarray(compared & ~same_bits(old, expect.array)))
    how = f"{title}: {differing} of {counted(count_marked(compared), 'element')} changed"
    judgement = judge_output(name, expect.array, stored)
    if judgement.ok:
        within = f"all within rule {stored.rule} ({judgement.assessment.used:.0%} of its tolerance)"
        return Finding(Kind.DRIFT, f"{how}, {within}", (), name), False
    first = judgement.findings()[0]
    return Finding(Kind.DRIFT, f"{how}. With the old one as the golden, {first.message}", first.details, name), True


def suspicions(name: str, tensors: Tensors) -> Iterator[str]:
    """Tells of what no check can fail, and yet is seldom meant."""
    expect = tensors.outputs[name]
    values: Array = expect.array[compared_mask(expect)]
    floats = (leaf for _, leaf in leaves(values) if scalar(leaf.dtype).inexact)
    if special := sum(int(np.count_nonzero(~np.isfinite(leaf))) for leaf in floats):
        yield f"its snapshot {golden_name(name)} holds NaN or Inf in {counted(special, 'element')}"
    elif values.size > 1 and same_bits(values, values[:1]).all():
        yield f"its snapshot {golden_name(name)} holds one value throughout"
    elif values.size and (start := tensors.start_of(name)) is not None and same_bits(start, expect.array).all():
        yield f"its snapshot {golden_name(name)} is what the buffer held before the launch"
