"""output.verdict.json: what `run` found about one case, kept beside its outputs.

It is a JSON report of that one case, with two more fields. It travels with the case's folder, so that no zipping,
moving or merging of folders can part a failure from its data.
"""

import json
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

from goldenkit.core.results import CaseResult, RunResult
from goldenkit.formats import limits
from goldenkit.formats.headers import parsing
from goldenkit.formats.member import Member
from goldenkit.formats.report import parse_report, report_bytes

# What lies beside it: copies of the golden files, none of the data, or the golden files themselves.
Data: TypeAlias = Literal["copied", "dropped", "original"]

_MOST_PRINTED = 1 << 16


@dataclass(frozen=True)
class Verdict:
    run: RunResult  # of one case
    digests: dict[str, str]  # of the output files, by file name
    data: Data

    @property
    def case(self) -> CaseResult:
        return self.run.cases[0]

    def to_bytes(self) -> bytes:
        outputs = tuple(replace(output, pictures=()) for output in self.case.outputs)
        brief = replace(self.case, outputs=outputs, printed=self.case.printed[:_MOST_PRINTED])
        document = json.loads(report_bytes(replace(self.run, cases=(brief,))))
        return (json.dumps(document | {"digests": self.digests, "data": self.data}, indent=2) + "\n").encode()


def parse_verdict(file: Member) -> Verdict:
    data = file.whole(limits.VERDICT_BYTES)
    run = parse_report(data, file.name)
    with parsing(file.name, "is damaged"):
        document = json.loads(data)
        digests, kept = document["digests"], document["data"]
        if len(run.cases) != 1 or kept not in get_args(Data) or any(type(text) is not str for text in digests.values()):
            raise ValueError("it is not the verdict on one case")
    return Verdict(run, digests, kept)
