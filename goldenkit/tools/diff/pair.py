"""One output file against its golden."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
from msgspec import Struct, field

from goldenkit.comparison.judge import nothing_compared
from goldenkit.comparison.rules.expect import Expect, changed
from goldenkit.core.codec import byte_size, encode
from goldenkit.core.digests import digest_in_pieces
from goldenkit.core.dtypes import Array, label
from goldenkit.core.errors import InvalidValueError, StoreError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import Finding, OutputResult, Status
from goldenkit.core.structs import replace
from goldenkit.core.words import counted, shape_text
from goldenkit.store.formats.damage import changed_file, unlike_sizes
from goldenkit.store.formats.manifest import FileEntry
from goldenkit.store.formats.member import Member
from goldenkit.store.formats.tensorfile import FormError, StoredTensor, Tensor, choose, open_tensors
from goldenkit.tools.diff.blocks import Operands
from goldenkit.tools.diff.guess import SAMPLE_BYTES, likely_dtype
from goldenkit.tools.diff.options import Reading
from goldenkit.tools.diff.streaming import Detail, examine

UNTOUCHED_UNCHECKED = "the elements marked as untouched were not checked: no file holds their first content"

_PIECE_BYTES = 1 << 20
_MOST_INPUT_BYTES = 32 << 20
_HOW_TO_CHOOSE = "Name one with --tensor."


class Outcome(Struct, frozen=True):
    status: Status
    findings: tuple[Finding, ...] = ()
    output: OutputResult | None = None
    notes: tuple[str, ...] = ()
    operands: Operands | None = None  # what was judged, if it can still be read

    @classmethod
    def missing(cls, message: str) -> "Outcome":
        return cls(Status.ERROR, (Finding(Kind.MISSING, message),))


class Listed(Struct, frozen=True):
    """A file that a manifest describes."""

    file: Member
    entry: FileEntry

    @property
    def is_here(self) -> bool:
        """A tree may hold the manifest alone."""
        return bool(self.file.size) or 0 in self.entry.shape

    def verified(self) -> Tensor:
        dtype, shape = self.entry.dtype, self.entry.shape
        with open_tensors(self.file, dtype, byte_size(dtype, shape)) as tensors:
            stored = choose(self.file, tensors, None, "Restore the file.")
            tensor = stored.typed(dtype, shape)
            intact = (_content_digest(tensor) if stored.header else self.file.digest) == self.entry.digest
        if not intact:
            raise StoreError(f"{changed_file(self.file.name)} Restore it, or generate and run the case again.")
        return tensor


class Pair(Struct, frozen=True):
    name: str
    golden: Member
    output: Member
    reading: Reading
    # The rest is what a manifest adds.
    entry: FileEntry | None = None  # to hold the golden against
    atol: float | None = None
    companions: Mapping[str, Listed] = field(default_factory=dict)  # by option of Expect
    inputs: Mapping[str, Listed] = field(default_factory=dict)
    raw_size: int | None = None  # of both files, where there is no entry to say it
    axes: tuple[str, ...] | None = None


def judge_pair(pair: Pair, detail: Detail, tensor: str | None = None) -> list[Outcome]:
    """Returns one outcome for each tensor of the golden file, or for the one named `tensor`."""
    if pair.entry:
        golden = Listed(pair.golden, pair.entry).verified()
        with open_tensors(pair.output, golden.dtype, byte_size(golden.dtype, golden.shape)) as outputs:
            output = choose(pair.output, outputs, tensor, _HOW_TO_CHOOSE)
            return [_typed(pair, pair.name, golden, output, detail)]
    known = pair.reading.dtype, pair.raw_size
    with open_tensors(pair.golden, *known) as goldens, open_tensors(pair.output, *known) as outputs:
        if tensor is not None or "" in goldens or "" in outputs or len(goldens) == len(outputs) == 1:
            sides = (
                choose(file, tensors, tensor, _HOW_TO_CHOOSE)
                for file, tensors in ((pair.golden, goldens), (pair.output, outputs))
            )
            return [_stored(pair, tensor or pair.name, next(sides), next(sides), detail)]
        outcomes = [
            _stored(pair, name, golden, outputs[name], detail)
            if name in outputs
            else Outcome.missing(f"{pair.output.name} has no tensor {name!r}, which {pair.golden.name} has.")
            for name, golden in goldens.items()
        ]
        extra = tuple(f"{outputs[name].name} has no golden, and was not compared" for name in outputs.keys() - goldens)
        return [replace(outcomes[0], notes=(*outcomes[0].notes, *sorted(extra))), *outcomes[1:]]


def _stored(pair: Pair, name: str, golden: StoredTensor, output: StoredTensor, detail: Detail) -> Outcome:
    """Judges two tensors. A raw file takes its dtype and shape from the other side, if the user gave none."""
    if refusal := golden.refusal or output.refusal:
        return Outcome(Status.ERROR, (Finding(Kind.FILES, f"{refusal} {_HOW_TO_CHOOSE}"),))
    dtype = next((known for known in (pair.reading.dtype, golden.dtype, output.dtype) if known is not None), None)
    shape = next((known for known in (pair.reading.shape, golden.shape, output.shape) if known is not None), None)
    if not golden.file.size and 0 not in (shape or ()):
        sizes = f"{golden.name} is empty: it has 0 bytes, and {output.name} has {output.file.size}."
        raise StoreError(f"{sizes} Whatever wrote it stopped early; write it again.")
    if shape is None and golden.file.size != output.file.size:
        return _unlike(name, unlike_sizes(output.file, golden.file))
    if dtype is None:
        return _as_bytes(pair, name, golden, output, shape)
    try:
        return _typed(pair, name, golden.typed(dtype, shape, output.file), output, detail)
    except FormError as error:
        if pair.reading.shape is None and output.header and not golden.header:
            return _unlike(name, f"{error} That shape is the one of {output.name}.")
        raise


def _typed(pair: Pair, name: str, golden: Tensor, stored: StoredTensor, detail: Detail) -> Outcome:
    try:
        output = _like(golden, stored, pair.reading)
    except FormError as error:
        return _unlike(name, str(error))
    operands = operands_of(pair, output, golden)
    companions = operands.companions
    try:
        examination = examine(name, operands, detail, lambda: dict(_inputs(pair, golden)))
    except InvalidValueError as error:
        raise StoreError(f"the description of {golden.name} is damaged: {error}") from None
    notes: tuple[str, ...] = (UNTOUCHED_UNCHECKED,) if "untouched" in companions and "start" not in companions else ()
    if "where" in companions and not examination.result.compared and "untouched" not in companions:
        notes += (nothing_compared(name),)
    # The members of a .npz file close with it.
    lasting = operands if (golden.file, output.file) == (pair.golden, pair.output) else None
    status = Status.PASS if examination.ok else Status.FAIL
    return Outcome(status, examination.findings, examination.result, notes, lasting)


def operands_of(pair: Pair, output: Tensor, golden: Tensor) -> Operands:
    companions = {option: listed.verified() for option, listed in pair.companions.items()}
    for option, tensor in companions.items():
        _require_fits(option, tensor, golden)
    if 0 in golden.shape:  # the others may be large, and describe nothing
        companions = {
            option: tensor for option, tensor in companions.items() if option == "limits" and 0 in tensor.shape
        }
    if "groups" in companions and output.file.digest == golden.file.digest:
        del companions["groups"]  # nothing to reorder, however wide they are
    return Operands(output, golden, pair.reading.rule or "default", pair.atol, companions, pair.axes)


def _like(golden: Tensor, output: StoredTensor, reading: Reading) -> Tensor:
    """Reads the output in the golden's form. Only the user's word turns one dtype or shape into another."""
    if reading.dtype is None and output.dtype is not None and label(output.dtype) != label(golden.dtype):
        raise FormError(f"the dtype differs: {output.name} is {label(output.dtype)}, not {label(golden.dtype)}.")
    if reading.shape is None and output.shape is not None and output.shape != golden.shape:
        raise FormError(
            f"the shape differs: {output.name} is {shape_text(output.shape)}, not {shape_text(golden.shape)}."
        )
    return output.typed(golden.dtype, golden.shape, golden.file)


def _unlike(name: str, message: str) -> Outcome:
    return Outcome(Status.FAIL, (Finding(Kind.MISMATCH, f"{name}: {message}"),))


def _require_fits(option: str, companion: Tensor, golden: Tensor) -> None:
    """Makes the checks that Expect makes of a companion array, without reading it."""
    try:
        np.broadcast_to(np.broadcast_to(False, companion.shape), golden.shape)
        changed(Expect(np.zeros((), golden.dtype)), **{option: np.zeros((), companion.dtype)})
    except ValueError:
        raise StoreError(f"{companion.name} cannot be the {option} of {golden.name}: it does not fit.") from None


def _inputs(pair: Pair, golden: Tensor) -> Iterator[tuple[str, Array]]:
    """Loads the inputs that could improve a diagnosis. No verdict rests on them, so a damaged one is passed over."""
    room = _MOST_INPUT_BYTES
    for name, listed in pair.inputs.items():
        if math.prod(listed.entry.shape) == math.prod(golden.shape) and listed.file.size <= room:
            room -= listed.file.size
            with suppress(StoreError):
                yield name, listed.verified().whole()


def _as_bytes(
    pair: Pair, name: str, golden: StoredTensor, output: StoredTensor, shape: tuple[int, ...] | None
) -> Outcome:
    header = golden.header or output.header
    count = None if shape is None or -1 in shape else math.prod(shape)
    width = header.stored.itemsize if header else golden.file.size // count if count else None
    if width not in (None, 1, 2, 4, 8):
        raise StoreError(f"{golden.name} has {golden.file.size} bytes for {count} elements. Give --dtype.")
    wanted = golden.typed(np.dtype(f"u{width or 1}"), shape if width else None)
    try:
        got = _like(wanted, output, pair.reading)
    except FormError as error:
        return _unlike(name, str(error))
    size = byte_size(wanted.dtype, wanted.shape)
    differing, first, seen, sample = 0, 0, 0, b""
    for one, other in zip(_bytes_of(got), _bytes_of(wanted), strict=True):
        unlike = one != other
        if not differing and unlike.any():
            first, sample = seen + int(unlike.argmax()), other[:SAMPLE_BYTES].tobytes()
        differing, seen = differing + int(np.count_nonzero(unlike)), seen + other.size
    result = OutputResult(name, "uint8", (size,), "bits", size, differing, None if differing else 0.0)
    if not differing:
        return Outcome(Status.PASS, (), result, ("compared as bytes, since no dtype is known",))
    guess = likely_dtype(sample, width)
    advice = f"The golden looks like {guess}: if so, give --dtype {guess}" if guess else "Give --dtype"
    amount = f"{differing} of {counted(size, 'byte')} {'differs' if differing == 1 else 'differ'}"
    message = (
        f"{name}: {amount}, the first at byte {first}. No dtype is known, so no tolerance applies. "
        f"{advice} to compare values."
    )
    return Outcome(Status.FAIL, (Finding(Kind.MISMATCH, message),), result)


def _bytes_of(tensor: Tensor) -> Iterator[Array]:
    count, step = math.prod(tensor.shape), max(2, _PIECE_BYTES // tensor.dtype.itemsize) // 2 * 2
    with tensor.open() as read:
        for start in range(0, count, step):
            yield encode(read(start, min(step, count - start)))


def _content_digest(tensor: Tensor) -> str:
    return digest_in_pieces(piece.data for piece in _bytes_of(tensor))
