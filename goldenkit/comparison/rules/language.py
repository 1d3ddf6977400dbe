"""The rule language: one string, the same in Python, on the command line and in case.json."""

import math
from collections.abc import Mapping

from msgspec import Struct

from goldenkit.core.errors import InvalidValueError
from goldenkit.core.results import RuleSpec
from goldenkit.core.words import did_you_mean, listed

_OPTIONS = {
    "default": ("eps",),
    "auto": (),
    "fitted": (),
    "exact": (),
    "bits": (),
    "close": ("atol", "rtol"),
    "ulp": ("steps", "differ"),
    "pto": ("eps", "allowed", "zeros"),
    "te": ("atol", "rtol", "allowed"),
    "ck": ("atol", "rtol", "steps", "allow_infinity_ref"),
    "trtllm": ("atol", "rtol"),
    "numpy": ("atol", "rtol", "equal_nan"),
    "torch": ("atol", "rtol", "equal_nan"),
}
PRESETS = ("pto", "te", "ck", "trtllm", "numpy", "torch")
_COUNTS = ("steps", "allowed", "zeros")
_SWITCHES = ("equal_nan", "allow_infinity_ref")


class Rule(Struct, frozen=True):
    name: str
    options: Mapping[str, float]
    text: str


def parse_rule(text: object) -> Rule:
    if not isinstance(text, str):
        raise InvalidValueError(f"a rule is a string such as 'close:atol=1e-5,rtol=1e-3', not {text!r}.")
    name, colon, rest = (part.strip() for part in text.partition(":"))
    if name not in _OPTIONS:
        raise InvalidValueError(f"unknown rule {name!r}.{did_you_mean(name, _OPTIONS)} Rules: {', '.join(_OPTIONS)}.")
    try:
        options = _parse_options(name, rest.split(",") if colon else [])
    except ValueError as error:
        raise InvalidValueError(f"rule {text!r}: {error}.") from None
    return Rule(name, options, text.strip())


def _parse_options(name: str, items: list[str]) -> dict[str, float]:
    if name == "ulp" and items and "=" not in items[0]:
        items[0] = f"steps={items[0]}"
    options: dict[str, float] = {}
    for item in items:
        key, _, value = (part.strip() for part in item.partition("="))
        if key not in _OPTIONS[name]:
            known = listed(f"{option}=" for option in _OPTIONS[name]) if _OPTIONS[name] else "no options"
            raise ValueError(f"{name} takes {known}, not {item.strip()!r}")
        if key in options:
            raise ValueError(f"{key} is given twice")
        options[key] = _parse_value(key, value)
    if name == "ulp" and "steps" not in options:
        raise ValueError("give the number of steps, as in ulp:1")
    if name == "close" and not options:
        raise ValueError("give a tolerance, as in close:atol=1e-5,rtol=1e-3")
    if name == "torch" and ("atol" in options) != ("rtol" in options):
        raise ValueError("torch takes atol and rtol together or not at all")
    return options


def _parse_value(key: str, text: str) -> float:
    if key in _SWITCHES:
        if text.lower() not in ("0", "1", "false", "true"):
            raise ValueError(f"{key} must be true or false, not {text!r}")
        return text.lower() in ("1", "true")
    if key in _COUNTS:
        if not text.isdecimal() or int(text) >= 2**63:
            raise ValueError(f"{key} must be a whole number, 0 or more, not {text!r}")
        return int(text)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError(f"{key} must be a finite number, 0 or more, not {text!r}")
    if key == "differ" and number > 1:
        raise ValueError(f"differ is a share between 0 and 1, not {text!r}")
    return number


def rule_for_field(spec: RuleSpec, path: str) -> Rule:
    """Returns the rule of a record's field: its own, else that of the nearest field around it, else the default."""
    if isinstance(spec, str):
        return parse_rule(spec)
    while path and path not in spec:
        path = path.rpartition(".")[0]
    return parse_rule(spec.get(path, "default"))
