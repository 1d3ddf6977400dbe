"""Gives `replace` for msgspec's structs, in a form whose field names and types mypy checks."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataclasses import replace  # mypy knows a struct for a dataclass, and has rules for this function alone
else:
    from msgspec.structs import replace

__all__ = ["replace"]
