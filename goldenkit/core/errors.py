"""The one error family. A message names the file, the cause and the fix."""


class GoldenkitError(Exception):
    """Something stood in the way of a verdict."""

    kind = "usage"  # the finding's kind when the error ends one case


class InvalidValueError(GoldenkitError, ValueError):
    """A dtype, rule or array that goldenkit cannot use."""


class SuiteError(GoldenkitError):
    """A suite's own code is broken."""

    kind = "suite"


class StoreError(GoldenkitError):
    """A file is missing or damaged."""

    kind = "files"


class StaleGoldenError(StoreError):
    """The suite no longer produces what is stored."""

    kind = "stale"


class WriteError(StoreError):
    kind = "write"


# What follows this in a compile error's first line is the kernel; what precedes it, other kernels may share.
WHILE_COMPILING = " (while compiling "


class CompileError(GoldenkitError):
    kind = "compile"


class LaunchError(GoldenkitError):
    """A kernel was called with the wrong arguments or an impossible configuration."""

    kind = "launch"


class UnsupportedError(GoldenkitError):
    """This backend or machine cannot do what was asked."""

    kind = "unsupported"
