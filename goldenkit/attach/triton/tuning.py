"""Has an autotuned kernel run the configuration that a launch's conditions number, and time none.

Triton's own tuner runs a kernel many times on the caller's tensors, at the first call with each key. One launch of a
case does that once, with the tuner's hooks, to see whether the first result survives it.
"""

import sys
from collections.abc import Callable
from typing import Any

from goldenkit.device.session import Session

# Triton's autotuner passes over a configuration that raises one of these.
_UNFIT = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def run_one_configuration(
    session: Session, run: Callable[..., Any], tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """`run` is the autotuner's own. In place of a configuration that cannot run, it takes the next one."""
    every = configurations = tuner.configs
    named = dict(zip(tuner.arg_names, args, strict=False))
    # A performance model is not asked, since it only guesses which are slow.
    if len(every) > 1 and tuner.early_config_prune:
        configurations = [*tuner.early_config_prune(every, named, **kwargs)]
    if len(every) == 1 or not configurations:
        return run(tuner, *args, **kwargs)
    is_tuned = _is_first_of_its_key(session, tuner, named | kwargs) and _candidates(tuner, len(configurations)) > 1
    if session.triton:
        session.triton.configurations = max(session.triton.configurations, len(configurations))
        session.triton.tuned.update([tuner.base_fn.__name__] if is_tuned else [])
    first = session.conditions.configuration % len(configurations)
    earlier, unfit = session.choices, list[Exception]()
    for configuration in (*configurations[first:], *configurations[:first]):
        choice = _described(tuner, configuration)
        session.choose((*earlier, f"autotuned: {choice}"))
        tuner.configs = [configuration]
        try:
            if is_tuned and session.conditions.tuning:
                _run_as_the_tuner_does(tuner, configuration, args, kwargs)
            return run(tuner, *args, **kwargs)
        except Exception as error:
            if not {type(error).__name__, type(error.__cause__).__name__} & {*_UNFIT}:
                raise
            unfit.append(error)
            reason = str(error).partition("\n")[0].partition(". ")[0]
            session.notes.append(f"{choice} was not checked, since it cannot run here: {reason}")
        finally:
            tuner.configs = every
    session.choose(earlier)
    raise unfit[0]


def _is_first_of_its_key(session: Session, tuner: Any, arguments: dict[str, Any]) -> bool:
    given = {name: value for name, value in arguments.items() if name in tuner.arg_names}
    dtypes = (str(value.dtype) for value in given.values() if hasattr(value, "dtype"))
    key = (*(given[name] for name in tuner.keys if name in given), *dtypes)
    is_first = key not in tuner.cache and (tuner, key) not in session.tuning_keys
    session.tuning_keys.add((tuner, key))
    return is_first


def _candidates(tuner: Any, unpruned: int) -> int:
    """Returns how many configurations the tuner would time, once a performance model has had its say."""
    most = tuner.configs_top_k if tuner.perf_model else unpruned
    return min(unpruned, int(len(tuner.configs) * most) if isinstance(most, float) and most <= 1 else int(most))


def _run_as_the_tuner_does(tuner: Any, configuration: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """One timed run is enough: if the real run after it is right, so is one after any number of them."""
    keywords = kwargs | configuration.all_kwargs()
    everything = dict(zip(tuner.arg_names, args, strict=False)) | keywords
    if configuration.pre_hook:
        configuration.pre_hook(everything)
    tuner.pre_hook(everything)
    try:
        tuner.fn.run(*args, **keywords)
    finally:
        tuner.post_hook(everything, exception=sys.exception())
    tuner.pre_hook(everything, reset_only=True)


def _described(tuner: Any, configuration: Any) -> str:
    settings = {name: value for name, value in configuration.all_kwargs().items() if (name, value) != ("num_ctas", 1)}
    return f"{tuner.base_fn.__name__} with {', '.join(f'{name}={value}' for name, value in settings.items())}"
