"""The one error family. A message names the file, the cause and the fix."""

from goldenkit.core.kinds import Kind

REFUSED = "operation"  # the subject of a finding or an error by which the user's own code turns a size down


class GoldenkitError(Exception):
    """Something stood in the way of a verdict."""

    kind = Kind.USAGE  # the finding's kind when the error ends one case

    def __init__(self, *message: object, subject: str = "") -> None:
        super().__init__(*message)
        self.subject = subject  # the finding's too


class UnstoppableError(BaseException):
    """The base of what must reach goldenkit even through a suite's `except Exception`."""


class InvalidValueError(GoldenkitError, ValueError):
    """A dtype, rule or array that goldenkit cannot use."""


class SuiteError(GoldenkitError):
    """A suite's own code is broken."""

    kind = Kind.SUITE
    absent_package = ""  # set when the cause is an import of a package that is not installed
    is_refusal = False  # the cause is an exception by which an operation turns a case down


class StoreError(GoldenkitError):
    """A file is missing or damaged."""

    kind = Kind.FILES


class UnmendableError(StoreError):
    """A file is unusable in a way that generating it again would not mend."""


class StaleGoldenError(StoreError):
    """The suite no longer produces what is stored."""

    kind = Kind.STALE


class WriteError(StoreError):
    kind = Kind.WRITE


class CompileError(GoldenkitError):
    kind = Kind.COMPILE


class LaunchError(GoldenkitError):
    """A kernel was called with the wrong arguments or an impossible configuration."""

    kind = Kind.LAUNCH


class UnsupportedError(GoldenkitError):
    """This backend or machine cannot do what was asked."""

    kind = Kind.UNSUPPORTED


class LackingError(UnsupportedError):
    """The work needs a feature of a card that sim does not have."""


class TooLargeError(UnsupportedError):
    """Some work needs more time or memory than it may have, which says nothing against it."""
