"""The one rule for telling a hang from slow work: compare it with how long the like work took when it did end."""

_SLOWDOWN = 30
_SPARE_SECONDS, _SPARE_STEPS = 2.0, 1_000_000


def seconds_until_hang(usual: float, spare: float = _SPARE_SECONDS) -> float:
    """Returns the time after which work that usually takes `usual` seconds counts as hanging."""
    return spare + _SLOWDOWN * usual


def steps_until_hang(usual: int) -> int:
    """Returns the same in steps of the simulator, which do not depend on the machine."""
    return _SPARE_STEPS + _SLOWDOWN * usual
