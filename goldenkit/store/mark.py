"""The mark that keeps `diff` from passing a tree while the last run into it has not ended well.

It is an ordinary record in a directory of its own, so it travels with the tree and every version of `diff` reads it.
"""

import re
from contextlib import suppress
from pathlib import Path

from goldenkit.core.errors import WriteError
from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, Finding, RunResult, Status
from goldenkit.store.directory import CaseDirectory
from goldenkit.store.formats.record import Record
from goldenkit.store.names import RECORD, RUN_MARK


class RunMark:
    def __init__(self, tree: Path, share: str | None = None) -> None:
        """`share` is the text of --shard, since shards may run into one tree at the same time."""
        self._tree = tree
        self._directory = CaseDirectory(tree / "-".join([RUN_MARK, *re.findall(r"\d{1,9}", share or "")[:2]]))

    def set_if_used(self, *, as_artifact: bool = False) -> None:
        """Marks a tree only if `diff` could pass it. A folder given to --out by mistake may be anyone's."""
        with suppress(OSError):
            if any(self._tree.glob(f"*/{RECORD}" if as_artifact else "*/output*")):
                self.set()

    def set(self, *causes: Finding) -> None:
        path = self._directory.path
        message = f"the last run into this tree did not finish and pass. Run it again, or delete {path.name}/."
        result = CaseResult(path.name, Status.ERROR, (Finding(Kind.INTERRUPTED, message), *causes))
        # On a full disk the empty file stays, which fails `diff` as well. In a read-only tree nothing can be marked.
        with suppress(OSError, WriteError):
            path.mkdir(parents=True, exist_ok=True)
            (path / RECORD).touch()
            self._directory.write_record(Record(RunResult("", "", (result,), 0.0), {}, "original"))

    def clear(self, *, of_all_shards: bool = False) -> None:
        others = self._tree.glob(f"{RUN_MARK}-*[0-9]") if of_all_shards else ()
        for path in (self._directory.path, self._tree / RUN_MARK, *others):
            if "." not in path.name:
                CaseDirectory(path).remove_record()
