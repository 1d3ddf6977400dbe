"""What a finding can be about. docs/reports.md explains each kind."""

from enum import StrEnum


class Kind(StrEnum):
    MISMATCH = "mismatch"
    UNWRITTEN = "unwritten"
    OVERWRITTEN = "overwritten"
    INPUT_MODIFIED = "input-modified"
    OUT_OF_BOUNDS = "out-of-bounds"
    MISALIGNED = "misaligned"
    UNINITIALISED = "uninitialised"
    RACE = "race"
    OVERFLOW = "overflow"
    BARRIER = "barrier"
    AUTOTUNE = "autotune"
    CRASH = "crash"
    TIMEOUT = "timeout"
    NONDETERMINISTIC = "nondeterministic"
    INVARIANT = "invariant"
    TEST = "test"
    DRIFT = "drift"
    GOLDEN_MOVED = "golden-moved"
    RULE_LOOSENED = "rule-loosened"
    UNMEASURED = "unmeasured"
    SLOWER = "slower"
    COUNTEREXAMPLE = "counterexample"
    SUITE = "suite"
    COMPILE = "compile"
    LAUNCH = "launch"
    FILES = "files"
    WRITE = "write"
    STALE = "stale"
    MISSING = "missing"
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"
    INTERRUPTED = "interrupted"
    USAGE = "usage"
    UNMUTATED = "unmutated"
    UNPROBED = "unprobed"
    NO_SCORE = "no-score"
    WEAK = "weak"
    SURVIVOR = "survivor"

    @classmethod
    def _missing_(cls, value: object) -> "Kind":
        """Keeps a kind that this version lacks, since a later version's report may hold one."""
        unknown = str.__new__(cls, value)
        unknown._name_ = unknown._value_ = str(value)
        return unknown
