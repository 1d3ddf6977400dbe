"""The names that are safe as a file, a folder and a part of a CI artifact."""

import re

from goldenkit.core.errors import SuiteError

# Paths may not hold the first two, and CI artifact uploads refuse the rest.
_UNSAFE = re.compile(r'[/\\":<>|*?]')


def check_name(what: str, name: object) -> None:
    if not isinstance(name, str) or not name:
        raise SuiteError(f"{what} {name!r} must be a string that is not empty.")
    if _UNSAFE.search(name) or not name.isprintable() or name != name.strip(". "):
        raise SuiteError(
            f"{what} {name!r} is unsafe as a path or a CI artifact name. Rename it without control characters or "
            'any of / \\ " : < > | * ?, and with no dot or space at either end.'
        )
