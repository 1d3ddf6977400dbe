"""A folder as it was in a git revision. The repository, its index and its working tree stay as they are."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from goldenkit.core.cache import scratch_folder
from goldenkit.core.errors import StoreError
from goldenkit.core.files import shown
from goldenkit.core.structs import replace
from goldenkit.store.formats.archive import Parts
from goldenkit.store.formats.member import Member
from goldenkit.store.formats.tree import Tree, by_folder

_LINK, _SUBMODULE = b"120000", b"160000"


@contextmanager
def open_revision(revision: str, folder: Path) -> Iterator[Tree]:
    """Only the files that differ from the working tree's are checked out, through git's filters, such as LFS."""
    top = Path(os.fsdecode(_git(Path.cwd(), "rev-parse", "--show-toplevel").removesuffix(b"\n"))).resolve()
    if not folder.resolve().is_relative_to(top):
        raise StoreError(f"{shown(folder)} lies outside the repository at {top}. Run this from its own repository.")
    within = folder.resolve().relative_to(top)
    try:
        commit = _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    except StoreError:
        raise StoreError(
            f"git knows no commit {revision!r}. Name a branch, tag or commit; a shallow clone must fetch it first."
        ) from None
    with scratch_folder() as scratch:
        index, name = scratch / "index", f"{revision}:{within}"
        _git(top, "read-tree", commit, index=index)
        listing = _git(top, "ls-files", "-z", "--stage", index=index).split(b"\0")[:-1]
        modes = {Path(os.fsdecode(line.partition(b"\t")[2])): line[:6] for line in listing}
        for path, mode in modes.items():
            if mode == _SUBMODULE and (path.is_relative_to(within) or within.is_relative_to(path)):
                raise StoreError(
                    f"{path} is a submodule in {revision}. Run this inside it, with a revision of its own."
                )
        names = _git(top, "diff", "-z", "--name-only", "--no-renames", "--", str(within), index=index)
        _git(top, "checkout-index", "-z", "--stdin", f"--prefix={scratch}/old/", index=index, given=names)
        changed = {Path(os.fsdecode(each)) for each in names.split(b"\0")[:-1]}

        def member(path: Path) -> tuple[Parts, Member]:
            label = f"{revision}:{path}"
            if modes[path] == _LINK and (path in changed or not (top / path).is_file()):
                return path.relative_to(within).parts, Member.refused(label, "is a link. Commit the file itself.")
            file = Member.at((scratch / "old" if path in changed else top) / path)
            return path.relative_to(within).parts, replace(file, name=label)

        members = (member(path) for path in modes if within in path.parents)
        yield Tree(name, folder.resolve().name, by_folder(name, members))


def _git(folder: Path, *arguments: str, index: Path | None = None, given: bytes = b"") -> bytes:
    environment = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    command = ["git", "--literal-pathspecs", "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"]
    try:
        done = subprocess.run(
            [*command, *arguments], cwd=folder, env=environment, input=given, capture_output=True, check=False
        )
    except OSError as error:
        raise StoreError(f"--base needs git, which cannot be run: {error.strerror}. Install it.") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ").rstrip(".")
        raise StoreError(f"git {arguments[0]} failed: {cause}. Without git, give both trees: diff OLD NEW.")
    return done.stdout
