"""A folder or a zip file as one listing. Nothing in it leads outside it."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from goldenkit.core.errors import StoreError
from goldenkit.core.files import shown
from goldenkit.store.formats import limits
from goldenkit.store.formats.archive import MAGIC, Parts, open_archive
from goldenkit.store.formats.member import Member
from goldenkit.store.formats.tensorfile import SUFFIXES

Folder: TypeAlias = dict[str, Member]  # by folded name

ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".zst", ".7z", ".rar")
# Stands in a folder's listing for all that it holds, when it cannot be read.
UNREADABLE = "/"


class Tree(Struct, frozen=True):
    name: str  # for messages
    stem: str
    folders: dict[Parts, Folder]


def folded(name: str) -> str:
    """Windows changes the case of names, and macOS the spelling of accents."""
    return unicodedata.normalize("NFC", name).lower()


def is_tree(path: Path) -> bool:
    if path.is_dir():
        return True
    file = Member.at(path)
    if file.suffix in ARCHIVES and file.suffix != ".zip":
        raise StoreError(f"{file.name}: of archives, goldenkit reads only zip files. Unpack it first.")
    return file.suffix == ".zip" or (not file.suffix.startswith((*SUFFIXES, ".pt")) and file.head(4) in MAGIC)


@contextmanager
def open_tree(path: Path) -> Iterator[Tree]:
    with ExitStack() as stack:
        members = _walk(path) if path.is_dir() else stack.enter_context(open_archive(Member.at(path))).items()
        yield Tree(shown(path), path.resolve().name if path.is_dir() else path.stem, by_folder(shown(path), members))


def _is_litter(name: str) -> bool:
    return name in ("__MACOSX", ".git") or name.startswith("._") or (name[0] == "." and name.endswith(".partial"))


def by_folder(tree: str, members: Iterable[tuple[Parts, Member]]) -> dict[Parts, Folder]:
    folders: dict[Parts, Folder] = defaultdict(dict)
    for parts, member in members:
        if len(parts) > limits.DEPTH:
            raise StoreError(f"{tree} has folders more than {limits.DEPTH} deep. Name one further in.")
        if not any(map(_is_litter, parts)):
            folder, name = folders[tuple(unicodedata.normalize("NFC", part) for part in parts[:-1])], folded(parts[-1])
            if name in folder:
                member = Member.refused(member.name, f"and {folder[name].name} are one name elsewhere. Remove one.")
            folder[name] = member
    return dict(folders)


def _walk(root: Path) -> Iterator[tuple[Parts, Member]]:
    real, waiting, count = root.resolve(), [tuple[str, ...]()], 0
    while waiting:
        parts = waiting.pop()
        label = str(Path(shown(root), *parts))
        try:
            with os.scandir(real.joinpath(*parts)) as entries:
                for entry in entries:
                    if (count := count + 1) > limits.ENTRIES:
                        raise StoreError(f"{shown(root)} has more than {limits.ENTRIES} entries. Name a part of it.")
                    path, name = (*parts, entry.name), f"{label}/{entry.name}"
                    if entry.is_symlink():
                        yield from _linked(real, path, name)
                    elif not entry.is_dir():
                        yield path, _file(entry.path, name)
                    elif len(path) > limits.DEPTH:
                        yield path, Member.refused(name, "is too deep.")
                    elif not _is_litter(entry.name):
                        waiting.append(path)
        except OSError as error:
            yield (*parts, UNREADABLE), Member.refused(label, f"cannot be listed: {error.strerror}.")


def _linked(root: Path, parts: Parts, name: str) -> Iterator[tuple[Parts, Member]]:
    target = Path(os.path.realpath(root.joinpath(*parts)))
    is_folder = os.path.isdir(target)  # noqa: PTH112 - never raises
    if not target.is_relative_to(root):
        refusal = Member.refused(name, "is a link that leads outside the tree. Put a copy in its place.")
        yield (*parts, UNREADABLE) if is_folder else parts, refusal
    elif not is_folder:  # a folder within the tree is listed under its own name
        yield parts, _file(str(target), name)


def _file(path: str, name: str) -> Member:
    if not os.path.isfile(path):  # noqa: PTH113 - never raises
        return Member.refused(name, "is not a regular file. Put the data in its place.")
    return Member(name, os.stat(path).st_size, lambda: open(path, "rb"))  # noqa: PTH116, PTH123
