"""What became of one case's goldens and rules between two trees."""

import json
import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct, field

from goldenkit.comparison.explain.picture import absolute_errors
from goldenkit.comparison.explain.summary import Extent
from goldenkit.comparison.rules.leniency import allowance
from goldenkit.comparison.rules.values import same_bits
from goldenkit.core.dtypes import label
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import NEEDS_CONSENT, Finding, Revision, Status
from goldenkit.core.structs import replace
from goldenkit.core.words import counted, listed, shape_text
from goldenkit.store.formats.manifest import FileEntry
from goldenkit.store.names import golden_name, is_input
from goldenkit.tools.diff.blocks import Operands
from goldenkit.tools.diff.case import gravest
from goldenkit.tools.diff.folder import Contents
from goldenkit.tools.diff.loosening import UnmeasurableError, terms_text, times_text, ways_looser
from goldenkit.tools.diff.options import Options, Reading
from goldenkit.tools.diff.pair import Listed, Outcome, Pair, judge_pair
from goldenkit.tools.diff.streaming import Detail, assessments

_WITHOUT_CONSENT = {Kind.GOLDEN_MOVED: Status.FAIL, Kind.RULE_LOOSENED: Status.FAIL}
_MOST_FIELDS, _LONGEST_FIELD = 3, 60


class Review(Struct):
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    revisions: list[Revision] = field(default_factory=list)

    def status(self, *, accepted: bool) -> Status:
        """Returns SKIP if it has nothing against the case."""
        standing = (each.kind for each in self.findings if not (accepted and each.kind in NEEDS_CONSENT))
        return gravest(_WITHOUT_CONSENT.get(kind, Status.ERROR) for kind in standing)


def review(base: Contents, new: Contents, options: Options) -> Review:
    """An output that is gone is the caller's to report, unless `options` allow it."""
    found, same_inputs = Review(notes=list(_changed_fields(base, new))), _have_same_inputs(base, new)
    for name, slot in base.slots.items():
        if name in new.slots and (slot.has_golden or slot.pair.entry):
            try:
                _Reviewer(found, _as_stored(base, name), _as_stored(new, name), same_inputs, options).review()
            except GoldenkitError as error:
                found.findings.append(Finding.of(error))
        elif options.allow_missing and base.manifest and new.manifest and name in base.manifest.outputs:
            found.findings.append(Finding(Kind.RULE_LOOSENED, f"{name} is no longer checked", subject=name))
    return found


def _as_stored(contents: Contents, name: str) -> Pair:
    """Puts back the case's own rule, which --rule may have replaced."""
    pair, entry = contents.slots[name].pair, contents.manifest and contents.manifest.outputs.get(name)
    return replace(pair, reading=Reading(rule=entry.rule)) if entry else pair


def _have_same_inputs(base: Contents, new: Contents) -> bool | None:
    """Returns None if a tree does not tell. Names do not count, so that renaming an input hides nothing."""

    def inputs(contents: Contents) -> list[str] | None:
        if contents.manifest:
            return sorted(each.digest for each in contents.manifest.files.values() if each.role in ("input", "start"))
        files = contents.place.files.items()
        return sorted(file.digest_if_readable or "" for name, file in files if is_input(name)) or None

    before, now = inputs(base), inputs(new)
    return None if before is None or now is None else before == now


def _changed_fields(base: Contents, new: Contents) -> Iterator[str]:
    if base.manifest and new.manifest:
        sides = base.manifest.fields, new.manifest.fields
        texts = {name: [json.dumps(side.get(name)) for side in sides] for name in sides[0] | sides[1]}
        changed = [(name, *both) for name, both in texts.items() if both[0] != both[1]]
        for name, before, now in changed[:_MOST_FIELDS]:
            is_short = len(before + now) <= _LONGEST_FIELD
            yield f"field {name} was {before} and is now {now}" if is_short else f"field {name} changed"


class _Reviewer:
    """Reviews one output."""

    def __init__(self, found: Review, old: Pair, new: Pair, same_inputs: bool | None, options: Options) -> None:
        self._found, self._old, self._new, self._same_inputs, self._options = found, old, new, same_inputs, options
        self._golden = golden_name(new.name)
        self._revision = self._blank = Revision(new.name, terms_text(old), terms_text(new), axes=old.axes)

    def review(self) -> None:
        old, new = self._old, self._new
        digests = [pair.entry.digest if pair.entry else pair.golden.digest_if_readable for pair in (old, new)]
        has_moved = None not in digests and (digests[0] != digests[1] or self._other_form())
        if has_moved and self._same_inputs is False:
            self._found.notes.append(f"{self._golden} comes of other inputs, so it cannot be held to the old one")
        elif has_moved:
            self._review_golden()
        if old.entry and new.entry:
            self._review_terms()
        if self._revision != self._blank or self._blank.rule_before != self._blank.rule:
            self._found.revisions.append(self._revision)

    def _add(self, kind: Kind, message: str, details: tuple[str, ...] = ()) -> None:
        self._found.findings.append(Finding(kind, message, details, self._new.name))

    def _add_unmeasured(self, what: str, file: str) -> None:
        advice = "Compare trees that hold their data, as `run --out` leaves them with --keep all."
        self._add(Kind.UNMEASURED, f"{what} changed on the same inputs, and {file} is not here to tell how. {advice}")

    def _other_form(self) -> str:
        forms = [_form(pair.entry) for pair in (self._old, self._new) if pair.entry]
        return f"it was {forms[0]} and is now {forms[1]}" if len(set(forms)) == 2 else ""

    def _review_terms(self) -> None:
        name, before, now = self._new.name, self._blank.rule_before, self._blank.rule
        change = f"was {before} and is now {now}" if before != now else f"is {now}, with other arrays"
        try:
            ways = ways_looser(self._old, self._new, same_inputs=bool(self._same_inputs))
        except UnmeasurableError as error:
            return self._add_unmeasured(f"the rule of {name}", str(error))
        if ways:
            self._add(Kind.RULE_LOOSENED, f"the rule of {name} {change}. It now {listed(ways)}")
        elif before != now:
            self._found.notes.append(f"the rule of {name} {change}, which is no looser")
        return None

    def _review_golden(self) -> None:
        old, new = self._old, self._new
        if form := self._other_form():
            return self._add(Kind.GOLDEN_MOVED, f"{self._golden} changed on the same inputs: {form}")
        options = {option: file for option, file in old.companions.items() if option != "start"}
        needed = [*(Listed(pair.golden, pair.entry) for pair in (old, new) if pair.entry), *options.values()]
        if absent := next((each.file.name for each in needed if not each.is_here), None):
            return self._add_unmeasured(self._golden, absent) if self._same_inputs else None
        if new.entry:
            Listed(new.golden, new.entry).verified()
        reading = replace(old.reading, rule=self._options.given.rule or old.reading.rule)
        pair = replace(old, name=self._golden, output=new.golden, reading=reading, companions=options)
        detail = self._options.detail
        for outcome in judge_pair(
            pair, Detail(True, detail.draws_failures, detail.draws_failures), self._options.tensor
        ):
            self._tell(outcome, terms_text(pair))
        return None

    def _tell(self, outcome: Outcome, rule: str) -> None:
        """Takes the verdict on the new golden as an output of the old one."""
        amount = f"{outcome.output.name if outcome.output else self._golden} changed"
        if outcome.operands and outcome.output:
            move = _Move(outcome.operands)
            amount += move.text
            self._revision = replace(
                self._revision,
                compared=outcome.output.compared,
                moved=move.extent.count,
                beyond=outcome.output.wrong,
                furthest=min(move.furthest, 1e300) if math.isfinite(move.furthest) else None,
                pictures=outcome.output.pictures,
            )
            if outcome.status is Status.PASS:
                where = f": {move.extent}" if move.extent.count else ""
                return self._found.notes.append(f"{amount}, within its old rule {rule}{where}")
        if outcome.status is Status.PASS:
            return None
        if not self._same_inputs:
            return self._found.notes.append(f"{amount}; no file tells whether its inputs did")
        first = outcome.findings[0]
        message = f"on the same inputs, {amount}. Held to the old one, {first.message}"
        return self._add(Kind.GOLDEN_MOVED, message, first.details)


def _form(entry: FileEntry) -> str:
    return f"{label(entry.dtype)} {shape_text(entry.shape)}"


class _Move:
    """Where an output differs from its golden at all, and how far."""

    def __init__(self, operands: Operands) -> None:
        self.extent, self.compared = Extent(operands.golden.shape, operands.axes or ()), 0
        self.largest = self.furthest = 0.0  # absolute, and over the limit
        for assessment in assessments(operands):
            moved = np.zeros(assessment.compared.size, bool)
            for part in assessment.parts:
                differs = (part.compared & ~same_bits(part.output, part.golden)).reshape(-1)
                if differs.any():
                    errors = absolute_errors(part.output.reshape(-1)[differs], part.golden.reshape(-1)[differs])
                    with np.errstate(all="ignore"):
                        shares = np.where(errors == 0, 0, errors / allowance(part)[differs])
                    self.largest = float(errors.max(initial=self.largest))
                    self.furthest = float(shares.max(initial=self.furthest))
                    moved |= differs.reshape(moved.size, -1).any(axis=1)
            self.extent.add(moved)
            self.compared += int(np.count_nonzero(assessment.compared))

    @property
    def text(self) -> str:
        text = f" in {self.extent.count} of {counted(self.compared, 'element')}"
        if 0 < self.largest < math.inf:
            text += f", by up to {self.largest:.3g}"
        if 0 < self.furthest < math.inf:
            share = times_text(self.furthest) if self.furthest > 1 else f"{self.furthest * 100:.2g}% of"
            text += f" and {share} the limit"
        return text
