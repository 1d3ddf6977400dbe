"""The release number of goldenkit, and those of other packages."""

VERSION = "0.2.0"


def installed_version(package: str) -> str:
    """Returns a package's version without importing it, or "" if it is not installed."""
    from importlib.metadata import distributions

    return next((found.version for found in distributions(name=package)), "")
