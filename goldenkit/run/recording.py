"""What a worker does for `gen`: it takes a case's snapshots from its kernel."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from goldenkit.casedir.directory import CaseDirectory
from goldenkit.casedir.names import golden_name
from goldenkit.core.dtypes import Array, leaves, scalar
from goldenkit.core.errors import StoreError
from goldenkit.core.files import digest
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, Status
from goldenkit.core.words import counted
from goldenkit.formats.codec import encode
from goldenkit.formats.manifest import Manifest
from goldenkit.goldens.generate import Draft
from goldenkit.judge.output import judge_output
from goldenkit.rules.expect import changed, compared_mask, form
from goldenkit.rules.tensors import Tensors
from goldenkit.rules.values import count_marked, same_bits
from goldenkit.run.tasks import judge_and_explain, rig_for
from goldenkit.workers.messages import Assignment, Done


class Record(Struct, frozen=True):
    """Writes a case's files with what its kernel gives, if every launch passes. It answers whether they changed."""

    seed: int
    foreign_names: bool

    def __call__(self, given: Assignment) -> Done:
        directory = CaseDirectory(given.options.store.root / given.case.id)
        draft = Draft.of(given.case, directory, self.seed)
        rig = rig_for(given, draft.tensors)
        done = judge_and_explain(given, rig, draft.notes)
        if done.result.status is not Status.PASS:
            return done
        tensors, names = rig.tensors, sorted(draft.tensors.snapshots)
        changes = tuple(each for name in names for each in _changes(name, tensors, directory, draft.previous))
        wrote, notes = replace(draft, tensors=tensors).write(
            foreign_names=self.foreign_names, recorded_on=given.options.backend
        )
        notes = [*notes, *done.result.notes]
        notes += [f"recorded its snapshot on {given.options.backend}"] * wrote
        notes += (note for name in names for note in _suspicions(name, tensors))
        result = CaseResult(given.case.id, Status.PASS, (*done.result.findings, *changes), tuple(dict.fromkeys(notes)))
        return Done(result, answer=wrote)


def _changes(name: str, now: Tensors, directory: CaseDirectory, previous: Manifest | None) -> Iterator[Finding]:
    """Says how a new snapshot differs from the golden that it replaces."""
    if not previous or name not in previous.outputs:
        return
    expect, file = now.outputs[name], previous.outputs[name].golden
    if previous.files[file].digest == digest(encode(expect.array)):
        return
    old, stored_inputs = None, {each: previous.files[file].digest for each, file in previous.inputs.items()}
    with suppress(StoreError):
        old = directory.read_file(previous, file)
    details: tuple[str, ...] = ()
    if stored_inputs != {each: digest(encode(array)) for each, array in now.inputs.items()}:
        how = "its inputs changed too, so the two cannot be compared"
    elif old is None:
        how = f"the old {file} is not here to compare with"
    elif form(old) != form(expect.array):
        how = f"it was {form(old)} and is now {form(expect.array)}"
    else:
        compared = compared_mask(expect)
        differing = count_marked(np.asarray(compared & ~same_bits(old, expect.array)))
        how = f"{differing} of {counted(count_marked(compared), 'element')} changed"
        judgement = judge_output(name, expect.array, changed(expect, array=old, untouched=None, where=compared))
        if judgement.ok:
            how += f", all within rule {expect.rule} ({judgement.assessment.used:.0%} of its tolerance)"
        else:
            first = judgement.findings()[0]
            how, details = f"{how}. With the old one as the golden, {first.message}", first.details
    yield Finding(Kind.DRIFT, f"the snapshot {golden_name(name)} has new bytes: {how}", details, name)


def _suspicions(name: str, tensors: Tensors) -> Iterator[str]:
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
