"""Compiles the configurations of an autotuned kernel side by side. Triton's compiler lets other threads run."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from goldenkit.core.processes import usable_cores


def compile_each(tuner: Any, configurations: Sequence[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    def compile_one(configuration: Any) -> None:
        with suppress(Exception):  # it comes again when the configuration is run
            tuner.fn.run(*args, **{**kwargs, **configuration.all_kwargs(), "warmup": True})

    # A hook may change the arguments that the kernel is compiled for.
    plain = [each for each in configurations if not each.pre_hook]
    if len(plain) > 1:
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(compile_one, plain))
