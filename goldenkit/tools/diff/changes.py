"""What became of one case between two trees."""

from collections.abc import Iterator

from goldenkit.core.errors import StoreError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Change, Drift, Finding, OutputResult, Status
from goldenkit.core.structs import replace
from goldenkit.core.words import counted, listed
from goldenkit.store.formats.tree import folded
from goldenkit.store.names import MANIFEST, is_input_or_golden
from goldenkit.tools.diff.case import gathered, gravest, judge_case, judge_safely, settled
from goldenkit.tools.diff.folder import Contents, Slot
from goldenkit.tools.diff.options import Options, Reading
from goldenkit.tools.diff.pair import Listed, Outcome, Pair
from goldenkit.tools.diff.review import review
from goldenkit.tools.diff.streaming import Detail

_BRIEF = Detail(explains=False)


def account(case_id: str, base: Contents | None, new: Contents | None, options: Options, new_name: str) -> CaseResult:
    """Judges a case in both trees, and says what changed. `options` may forbid any change of output."""
    if options.goldens_only:
        return _of_goldens(case_id, base, new, options, new_name)
    if base and new:
        base, new = _with_goldens(base, base), _with_goldens(new, base)
    if new:
        after = judge_case(case_id, new, options, options.detail)
    else:
        after = gathered(case_id, [Outcome.missing(f"{new_name} no longer has this case.")], options)
    if not base:
        return replace(after, change=Change.ADDED)
    before = judge_case(case_id, base, options, _BRIEF)
    after = replace(after, status_before=before.status, tolerance_before=before.tolerance_used)
    if not new:
        return replace(after, change=Change.REMOVED)
    return _reviewed(
        base, new, _between(base, new, before, _with_losses(base, new, before, after, options), options), options
    )


def _of_goldens(
    case_id: str, base: Contents | None, new: Contents | None, options: Options, new_name: str
) -> CaseResult:
    if not new:
        gone = Outcome.missing(f"{new_name} no longer has this case. If that is meant, give --allow-missing.")
        return replace(gathered(case_id, [gone], options), change=Change.REMOVED)
    regenerated = _regenerated(base, new) if base else []
    change = Change.GOLDEN_CHANGED if regenerated else Change.IDENTICAL if base else Change.ADDED
    result = CaseResult(case_id, Status.PASS, notes=_changed_note(regenerated), change=change)
    damage = [
        *(base.damage if base else ()),
        *new.damage,
        *(() if change is Change.IDENTICAL else _unlike_manifest(new)),
    ]
    if damage:
        return replace(result, status=Status.ERROR, findings=tuple(map(Finding.of, damage)), change=None)
    if not base:
        return result
    lost = [name for name, slot in base.slots.items() if _has_golden(slot) and not _has_golden(new.slots.get(name))]
    lost += [MANIFEST] if base.manifest and not new.manifest else []
    if lost and not (options.allow_missing and new.manifest):
        gone = Outcome.missing(f"{new.place.label} no longer has {listed(lost)}.")
        result = replace(_worsened(result, gone.status, *gone.findings), change=Change.GOLDEN_CHANGED)
    return _reviewed(base, new, result, options)


def _has_golden(slot: Slot | None) -> bool:
    return bool(slot and (slot.has_golden or slot.pair.entry))


def _unlike_manifest(contents: Contents) -> Iterator[StoreError]:
    """Yields an error for each file that is here, and is not the one that the manifest lists."""
    for name, entry in contents.manifest.files.items() if contents.manifest else ():
        try:
            if file := contents.place.files.get(folded(name)):
                Listed(file, entry).verified()
        except StoreError as error:
            yield error


def _reviewed(base: Contents, new: Contents, result: CaseResult, options: Options) -> CaseResult:
    if base.damage or new.damage or base.borrowed or new.borrowed:
        return result
    found = review(base, new, options)
    if not (found.findings or result.change is Change.GOLDEN_CHANGED):
        return result
    # Its findings come first, since they tell what the verdict on the outputs is worth.
    findings = tuple(dict.fromkeys([*found.findings, *result.findings]))
    change = Change.GOLDEN_CHANGED if result.change in (Change.IDENTICAL, Change.DRIFTED) else result.change
    result = replace(result, findings=findings, notes=(*result.notes, *found.notes), revisions=tuple(found.revisions))
    return _worsened(replace(result, change=change), found.status(accepted=options.accepts))


def _changed_note(regenerated: list[str]) -> tuple[str, ...]:
    return (f"changed: {listed(regenerated)}",) if regenerated else ()


def _between(base: Contents, new: Contents, before: CaseResult, after: CaseResult, options: Options) -> CaseResult:
    regenerated = _regenerated(base, new)
    # Against an output that was wrong, or that came of other inputs, a map would show nothing of use.
    worth_drawing = options.detail.draws_passes and before.status is Status.PASS and not regenerated
    detail = Detail(options.forbids_drift or worth_drawing, draws_failures=options.detail.draws_failures)
    drifts = list(_drift(base, new, options, detail))
    drift = [finding for finding, _ in drifts]
    measured = {each.name: Drift(each.compared, each.wrong, each.pictures) for _, each in drifts if each}
    after = replace(after, outputs=tuple(replace(output, drift=measured.get(output.name)) for output in after.outputs))
    change: Change | None = _change(before, after, bool(regenerated), bool(drift))
    notes = list(_changed_note(regenerated))
    if new.borrowed:
        notes.append(f"it has no golden, and was judged against the first tree's {new.borrowed}")
    if options.forbids_drift and drift:
        after = _worsened(after, Status.FAIL, *drift)
    elif change is not Change.NEWLY_FAILING:
        notes += [finding.message for finding in drift]
    if change is Change.STILL_FAILING and not drift and any(slot.has_output for slot in new.slots.values()):
        notes.append("its output is the same as before")
    recorded = base.recorded.findings if base.recorded else ()
    # With the first tree's files unreadable, nobody can say what became of the case.
    if damage := [
        finding for finding in before.findings if finding.kind == StoreError.kind and finding not in recorded
    ]:
        after = _worsened(after, Status.ERROR, *damage)
        change = change if regenerated else None
    return replace(after, change=change, notes=(*after.notes, *notes))


def _change(before: CaseResult, after: CaseResult, regenerated: bool, drifted: bool) -> Change:
    ran_before, ran_after = _has_verdict(before), _has_verdict(after)
    if ran_before and not ran_after:
        return Change.REMOVED
    if regenerated:
        return Change.GOLDEN_CHANGED
    if not ran_before:
        return Change.ADDED if ran_after else Change.IDENTICAL
    if after.status is not Status.PASS:
        return Change.NEWLY_FAILING if before.status is Status.PASS else Change.STILL_FAILING
    if before.status is not Status.PASS:
        return Change.FIXED
    return Change.DRIFTED if drifted else Change.IDENTICAL


def _has_verdict(result: CaseResult) -> bool:
    """Tells whether the case ran. It did if it failed or had an error, but not if its output is simply absent."""
    kinds = {finding.kind for finding in result.findings}
    only_missing = result.status is Status.ERROR and kinds - {Kind.SKIPPED, Kind.UNSUPPORTED} == {Kind.MISSING}
    return result.status is not Status.SKIP and not only_missing


def _worsened(result: CaseResult, status: Status, *findings: Finding) -> CaseResult:
    return settled(replace(result, status=gravest([result.status, status]), findings=(*result.findings, *findings)))


def _with_losses(base: Contents, new: Contents, before: CaseResult, after: CaseResult, options: Options) -> CaseResult:
    """A verdict or an output that the first tree has must not vanish quietly, as by a skip or a shorter manifest."""
    if after.status not in (Status.PASS, Status.SKIP) or options.allow_missing:
        return after
    had = [name for name, slot in base.slots.items() if slot.has_output or slot.recorded_digest]
    lost = [name for name in had if name not in new.slots or after.status is Status.SKIP]
    if not lost and after.status is Status.SKIP and _has_verdict(before):
        lost = ["a verdict"]
    if not lost:
        return after
    return _worsened(after, Status.ERROR, Finding(Kind.MISSING, f"{new.place.label} no longer has {listed(lost)}."))


def _with_goldens(contents: Contents, base: Contents) -> Contents:
    """Some harnesses upload only their outputs. The first tree's golden then serves, or else its output."""
    slots, borrowed = dict(contents.slots), ""
    for name, slot in contents.slots.items():
        lender = base.slots.get(name)
        if slot.has_golden or slot.pair.entry or not lender:
            continue
        if lender.has_golden:
            slots[name], borrowed = Slot(replace(lender.pair, output=slot.pair.output), True, True), "golden"
        elif lender.has_output and not lender.pair.entry:
            slots[name], borrowed = Slot(replace(slot.pair, golden=lender.pair.output), True, True), "output"
    return replace(contents, slots=slots, borrowed=borrowed)


def _regenerated(base: Contents, new: Contents) -> list[str]:
    old, now = dict(_fingerprint(base)), dict(_fingerprint(new))
    # Only a manifest lists every file; a harness may leave some out of its upload.
    keys = old.keys() | now.keys() if base.manifest and new.manifest else old.keys() & now.keys()
    return sorted(key for key in keys if old.get(key) != now.get(key))


def _fingerprint(contents: Contents) -> Iterator[tuple[str, object]]:
    files, manifest = contents.place.files, contents.manifest
    if not manifest:
        yield from ((name, file.digest_if_readable) for name, file in files.items() if is_input_or_golden(name))
        return
    for name, entry in manifest.files.items():
        if entry.role != "limits":  # they follow from the rest, but not to the bit
            yield folded(name), files[folded(name)].digest_if_readable if folded(name) in files else entry.digest
    for name, output in manifest.outputs.items():
        golden = manifest.files[output.golden]
        yield f"the dtype or shape of {name}", (golden.dtype, golden.shape)
        yield f"the rule of {name}", (output.rule, output.atol, output.in_place)


def _drift(
    base: Contents, new: Contents, options: Options, detail: Detail
) -> Iterator[tuple[Finding, OutputResult | None]]:
    """Yields a finding for each output that changed, with its judgement against the first tree's if both were kept."""
    for name, now in new.slots.items():
        old = base.slots.get(name)
        if not (old and old.digest and now.digest) or old.digest == now.digest:
            continue
        if not (old.has_output and now.has_output):
            yield Finding(Kind.DRIFT, f"{name}: its digest is not the one in the first tree"), None
            continue
        for outcome in judge_safely(_against(old, now), detail, options.tensor):
            if outcome.status is not Status.PASS:
                yield _drift_finding(name, outcome, options), outcome.output


def _against(old: Slot, now: Slot) -> Pair:
    """Pairs the new output with the old one as its golden, leaving out only the elements that may hold anything."""
    pair = now.pair
    form = Reading(pair.entry.dtype, pair.entry.shape) if pair.entry else pair.reading
    where = {option: file for option, file in pair.companions.items() if option == "where"}
    return Pair(pair.name, old.pair.output, pair.output, replace(form, rule="bits"), companions=where, axes=pair.axes)


def _drift_finding(name: str, outcome: Outcome, options: Options) -> Finding:
    if options.forbids_drift and outcome.findings:
        first = outcome.findings[0]
        return Finding(Kind.DRIFT, f"with the first tree's output as the golden, {first.message}", first.details)
    if not (output := outcome.output):
        return Finding(Kind.DRIFT, f"{name}: it differs from the first tree's")
    unit = "byte" if output.dtype == "uint8" else "element"
    return Finding(Kind.DRIFT, f"{output.name}: {output.wrong} of {counted(output.compared, unit)} changed")
