"""The JSON report. Its fields are public: add to them, but never rename or remove one."""

import json
from dataclasses import asdict

from goldenkit.results import RunResult, Status
from goldenkit.version import VERSION

FORMAT = 1


def json_report(run: RunResult) -> bytes:
    document = {
        "format": FORMAT,
        "goldenkit": VERSION,
        "backend": run.backend,
        "device": run.device,
        "rule": run.rule,
        "sanitized": run.sanitized,
        "seconds": round(run.seconds, 3),
        "summary": {status: run.count(status) for status in Status},
        "cases": [
            asdict(case) | {"seconds": round(case.seconds, 3), "tolerance_used": case.tolerance_used}
            for case in run.cases
        ],
    }
    return (json.dumps(document, indent=2, allow_nan=False) + "\n").encode()
