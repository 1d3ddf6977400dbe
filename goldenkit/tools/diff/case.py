"""The verdict on one case's folder: what its data shows, and what the run found that data cannot show."""

from collections.abc import Iterable, Iterator

from goldenkit.comparison.rules.auto import PAIRS
from goldenkit.comparison.rules.language import PRESETS, parse_rule
from goldenkit.core.errors import GoldenkitError, UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, OutputResult, Status
from goldenkit.core.structs import replace
from goldenkit.tools.diff.folder import Contents, Slot
from goldenkit.tools.diff.options import Options
from goldenkit.tools.diff.pair import UNTOUCHED_UNCHECKED, Outcome, Pair, judge_pair
from goldenkit.tools.diff.streaming import Detail

_OF_VALUES = (Kind.MISMATCH, Kind.OVERWRITTEN, Kind.WEAK)
_GRAVITY = (Status.FAIL, Status.ERROR, Status.PASS, Status.SKIP)


def judge_case(case_id: str, contents: Contents, options: Options, detail: Detail) -> CaseResult:
    recorded, place = contents.recorded, contents.place
    outcomes = [Outcome(Status.ERROR, (Finding.of(error),)) for error in contents.damage]
    for slot in contents.slots.values():
        outcomes += _judge_slot(slot, contents, options, detail)
    if not outcomes and (not recorded or recorded.status is Status.PASS):
        lack = "has no golden and no output" if place.files else "is missing, though the tree's report lists it"
        outcomes.append(Outcome.missing(f"{place.label} {lack}."))
    result = gathered(case_id, outcomes, options)
    # The run's word on outputs that only check() could judge holds for the files that it wrote.
    vouches = recorded and (
        recorded.status is not Status.PASS or not any(s.is_replaced for s in contents.slots.values())
    )
    if recorded and (vouches or not _compared_nothing(result.outputs, contents)):
        return _with_recorded(result, recorded, contents, options)
    if result.status is Status.PASS and _compared_nothing(result.outputs, contents):
        empty = Finding(Kind.FILES, f"{place.label}: the case's masks leave no element to compare.")
        return replace(result, status=Status.ERROR, findings=(empty,))
    return result


def gathered(case_id: str, outcomes: Iterable[Outcome], options: Options) -> CaseResult:
    outcomes = [_excused(outcome) if options.allow_missing else outcome for outcome in outcomes]
    status = gravest(outcome.status for outcome in outcomes)
    findings = tuple(finding for outcome in outcomes for finding in outcome.findings)
    notes = tuple(dict.fromkeys(note for outcome in outcomes for note in outcome.notes))
    return settled(CaseResult(case_id, status, findings, notes, tuple(filter(None, (one.output for one in outcomes)))))


def gravest(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=_GRAVITY.index, default=Status.SKIP)


def _excused(outcome: Outcome) -> Outcome:
    return replace(outcome, status=Status.SKIP) if [f.kind for f in outcome.findings] == [Kind.MISSING] else outcome


def judge_safely(pair: Pair, detail: Detail, tensor: str | None) -> list[Outcome]:
    try:
        return judge_pair(pair, detail, tensor)
    except GoldenkitError as error:
        message = f"{pair.golden.name}: {error}" if isinstance(error, UnsupportedError) else str(error)
        return [Outcome(Status.ERROR, (Finding(error.kind, message),))]


def _judge_slot(slot: Slot, contents: Contents, options: Options, detail: Detail) -> list[Outcome]:
    pair, recorded = slot.pair, contents.recorded
    if not slot.has_output:
        if contents.dropped:
            return [_from_record(slot, contents, options, "its data was not kept, so the verdict is the run's")]
        if recorded and recorded.status is not Status.PASS and not slot.recorded_digest:
            return []  # the run says why there is none
        return [Outcome.missing(f"{pair.output.name} is missing, so {pair.golden.name} has nothing to judge.")]
    if not slot.has_golden and not pair.entry:
        return [Outcome.missing(f"{pair.output.name} has no golden: {pair.golden.name} is missing.")]
    outcomes = judge_safely(pair, detail, options.tensor)
    beyond_diff = any(finding.kind is Kind.UNSUPPORTED for finding in outcomes[0].findings)
    if beyond_diff and slot.is_as_recorded and not options.given.rule:
        lacks_limits = pair.reading.rule in [*PAIRS] and "limits" not in pair.companions
        cause = f"it has no limits for rule {pair.reading.rule}" if lacks_limits else "its groups are too wide for diff"
        return [_from_record(slot, contents, options, f"{cause}; the verdict is the run's")]
    return outcomes


def _from_record(slot: Slot, contents: Contents, options: Options, note: str) -> Outcome:
    pair, rule, recorded = slot.pair, options.given.rule, contents.recorded
    output = next((output for output in recorded.outputs if output.name == pair.name), None) if recorded else None
    if not (recorded and output and slot.recorded_digest):
        return Outcome.missing(f"{pair.output.name} is missing, and the run recorded no digest of it.")
    if isinstance(rule, str) and rule != output.rule:
        # Only a preset can fail an output that is its golden.
        if not pair.entry or slot.recorded_digest != pair.entry.digest or parse_rule(rule).name in PRESETS:
            message = f"{pair.output.name} was not kept, so rule {rule} cannot judge it. Run again with --keep all."
            return Outcome(Status.ERROR, (Finding(Kind.FILES, message),))
        output = replace(output, rule=rule)
    return Outcome(recorded.status, (), output, (note,))


def _with_recorded(result: CaseResult, recorded: CaseResult, contents: Contents, options: Options) -> CaseResult:
    """Adds what the run recorded. It saw more than the outputs, so nothing that it failed passes here."""
    record, slots = contents.record, contents.slots.values()
    unchanged = record is not None and all(slot.is_as_recorded for slot in slots)
    same_view = unchanged and not options.given.rule and all(slot.pair.entry for slot in slots)
    notes, findings, outputs, status = list(result.notes), result.findings, result.outputs, result.status
    if any(slot.is_replaced for slot in slots):
        notes.append("its output is not the one that the run wrote")
    rule = record.run.rule if record and not options.given.rule else None
    if rule and any(slot.pair.reading.rule == rule for slot in slots):
        notes.append(f"the run replaced every rule by {rule}, and so does this")
    if unchanged:
        notes = [note for note in notes if note != UNTOUCHED_UNCHECKED]
    if recorded.status in (Status.FAIL, Status.ERROR):
        if result.status is Status.PASS:
            notes.append("the stored values pass, but the run did not")
        status = gravest([status, recorded.status])
        # The run's own diagnosis of the same data says more.
        own = (finding for finding in findings if not same_view or finding.kind not in _OF_VALUES)
        findings = tuple(dict.fromkeys([*recorded.findings, *(own if recorded.status is Status.FAIL else findings)]))
    elif status is Status.SKIP and recorded.status is Status.SKIP:
        findings = recorded.findings
    elif status is Status.PASS and same_view:
        findings, outputs = recorded.findings, tuple(_with_recorded_use(outputs, recorded))
    return settled(
        replace(recorded, id=result.id, status=status, findings=findings, notes=tuple(notes), outputs=outputs)
    )


def _with_recorded_use(outputs: Iterable[OutputResult], recorded: CaseResult) -> Iterator[OutputResult]:
    """Raises each output's use of its tolerance to the run's figure, which covers all of its launches."""
    used = {output.name: output.tolerance_used for output in recorded.outputs}
    for output in outputs:
        yield replace(output, tolerance_used=max(used.get(output.name) or 0.0, output.tolerance_used or 0.0))


def _compared_nothing(outputs: Iterable[OutputResult], contents: Contents) -> bool:
    checks_gaps = any({"untouched", "start"} <= slot.pair.companions.keys() for slot in contents.slots.values())
    filled = [output for output in outputs if 0 not in output.shape]
    return bool(filled) and not checks_gaps and not any(output.compared for output in filled)


def settled(result: CaseResult) -> CaseResult:
    if result.status is Status.PASS:
        return result
    return replace(result, outputs=tuple(replace(output, tolerance_used=None) for output in result.outputs))
