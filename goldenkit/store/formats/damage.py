"""Names what happened to a data file on its way here."""

import math
from collections.abc import Sequence

from goldenkit.core.codec import byte_size
from goldenkit.core.dtypes import DType, label
from goldenkit.core.errors import StoreError, UnmendableError
from goldenkit.core.words import shape_text
from goldenkit.store.formats.member import Member

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK\x03\x04"
PICKLES = (".pt", ".pth", ".pkl", ".pickle")
TEXTS = (".txt", ".csv", ".tsv", ".json")
_TORCH_MAGIC = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"  # before PyTorch wrote zips
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_BOM = b"\xef\xbb\xbf"
_LARGEST_TEXT = 16 << 20
_PROTECT = "Add `*.bin binary` and `*.npy binary` to .gitattributes, and commit the original again."
_BY_WIDTH = {
    1: "int8, uint8 or float8",
    2: "float16, bfloat16 or int16",
    4: "float32, int32 or uint32",
    8: "float64 or int64",
}


def require_fetched(name: str, head: bytes) -> None:
    if head.removeprefix(_BOM).startswith(_LFS_POINTER):
        raise UnmendableError(f"{name} is a Git LFS pointer, not the data. Fetch the data with: git lfs pull")


def require_raw(file: Member) -> None:
    """Refuses a file that is something else than raw numbers, and says what it is."""
    head = file.head(4096)
    require_fetched(file.name, head)
    if file.suffix in PICKLES or head.startswith(_TORCH_MAGIC) or (head.startswith(ZIP_MAGIC) and b"data.pkl" in head):
        what = "a pickle, as torch.save writes, which goldenkit never loads"
    elif head.startswith(ZIP_MAGIC):
        what = "a zip file, not raw data"
    elif file.suffix in TEXTS:
        what = "a text file, not raw data"
    else:
        return
    raise StoreError(f"{file.name} is {what}. Save the tensor with np.save or tofile.")


def wrong_size(
    file: Member, dtype: DType, shape: Sequence[int], header: int = 0, original: Member | None = None
) -> str:
    """Explains a size that does not fit. The data follows `header` bytes, and may be a copy of `original`."""
    needed = header + byte_size(dtype, shape)
    facts = f"{file.name} has {file.size} bytes, but {label(dtype)} {shape_text(shape)} takes {needed}"
    if header:
        facts += " with its header"
    cause = _known_cause(file, needed, header, original)
    fitting = next((names for width, names in _BY_WIDTH.items() if math.prod(shape) * width == file.size), None)
    if fitting and not (cause or header):
        cause = f"That size fits {fitting}: check the dtype." + (" Or it was cut short." if file.size < needed else "")
    return f"{facts}. {cause or _remaining_cause(file, needed)}"


def changed_file(name: str) -> str:
    return f"{name} was changed after it was generated: its digest is not the one in case.json."


def unlike_sizes(output: Member, golden: Member) -> str:
    """Explains why two raw files, of which nothing else is known, may differ in size."""
    facts = f"{output.name} has {output.size} bytes, but {golden.name} has {golden.size}."
    if not golden.size:
        return f"{facts} The golden is empty."
    if cause := _known_cause(output, golden.size, 0, golden):
        return f"{facts} {cause}"
    if max(output.size, golden.size) in (factor * min(output.size, golden.size) for factor in (2, 4, 8)):
        return f"{facts} One may hold a dtype of another width, or be cut short."
    return f"{facts} {_remaining_cause(output, golden.size)}"


def _known_cause(file: Member, needed: int, header: int, original: Member | None) -> str:
    if not file.size:
        return "It is empty: whatever wrote it stopped early."
    if not header and file.head(len(NPY_MAGIC)) == NPY_MAGIC:
        return "It is a .npy file under another name. Write raw data with tofile."
    if max(file.size, original.size if original else 0) > _LARGEST_TEXT:
        return ""
    data = file.head(file.size)
    other = original.head(original.size) if original else data
    if other != data and other.replace(b"\r\n", b"\n") == data.replace(b"\r\n", b"\n"):
        return f"The two differ only in line ends (CR LF and LF), as when git takes data for text. {_PROTECT}"
    if 0 < file.size - needed == data.count(b"\r\n") == data.count(b"\n"):
        return f"Its line ends were converted from LF to CR LF, as when git takes data for text. {_PROTECT}"
    return ""


def _remaining_cause(file: Member, needed: int) -> str:
    if file.size > needed:
        return "It is too long: check the dtype and shape."
    # git converts only what has no NUL, and each conversion leaves an LF behind.
    data = file.head(_LARGEST_TEXT)
    if b"\0" not in data and needed - file.size <= min(data.count(b"\n"), 1 + needed // 4096):
        return f"It was cut short, or git converted its line ends from CR LF to LF. If git did: {_PROTECT}"
    return "It was cut short, or the dtype or shape is another."
