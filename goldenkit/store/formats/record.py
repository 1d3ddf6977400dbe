"""output.verdict.json, the record of what `run` found about one case.

It is a JSON report of that one case, with two more fields. It travels with the case's folder, so that no zipping,
moving or merging of folders can part a failure from its data.
"""

import json
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from goldenkit.core.kinds import Kind
from goldenkit.core.results import CaseResult, RunResult
from goldenkit.core.structs import replace
from goldenkit.store.formats import limits
from goldenkit.store.formats.headers import parsing
from goldenkit.store.formats.member import Member
from goldenkit.store.formats.report import parse_report, report_bytes

# What lies beside it: copies of the golden files, none of the data, or the golden files themselves.
Data: TypeAlias = Literal["copied", "dropped", "original"]
_MOST_PRINTED = 1 << 16


class Record(Struct, frozen=True):
    run: RunResult  # of one case
    digests: dict[str, str]  # of the output files, by file name
    data: Data

    @property
    def case(self) -> CaseResult:
        return self.run.cases[0]

    def covers(self, name: str, file: Member) -> bool:
        """Tells whether the file is an output of the recorded run, or may be one of a run that was cut short."""
        if not self.digests and self.case.has(Kind.INTERRUPTED):
            return not name.startswith("golden")
        return name in self.digests and self.digests[name] == file.digest

    def to_bytes(self) -> bytes:
        outputs = tuple(replace(output, pictures=()) for output in self.case.outputs)
        brief = replace(self.case, outputs=outputs, printed=self.case.printed[:_MOST_PRINTED])
        return report_bytes(
            replace(self.run, cases=(brief,)), limits.RECORD_FILE_BYTES, digests=self.digests, data=self.data
        )


def parse_record(file: Member) -> Record:
    data = file.whole(limits.RECORD_FILE_BYTES)
    run = parse_report(data, file.name)
    with parsing(file.name, "is damaged"):
        if len(run.cases) != 1:
            raise ValueError("it is not the record of one case")
        return msgspec.convert(json.loads(data) | {"run": run}, Record)
