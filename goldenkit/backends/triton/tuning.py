"""Has an autotuned kernel run the configuration that a launch's conditions number, and time none."""

from collections.abc import Callable
from typing import Any

from goldenkit.backends.session import Session

# Triton's autotuner passes over a configuration that raises one of these.
_UNFIT = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def run_one_configuration(
    session: Session, run: Callable[..., Any], tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """`run` is the autotuner's own. In place of a configuration that cannot run, it takes the next one."""
    every = configurations = tuner.configs
    # A performance model is not asked, since it only guesses which are slow.
    if len(every) > 1 and tuner.early_config_prune:
        named = dict(zip(tuner.arg_names, args, strict=False))
        configurations = [*tuner.early_config_prune(every, named, **kwargs)]
    if len(every) == 1 or not configurations:
        return run(tuner, *args, **kwargs)
    if session.triton:
        session.triton.configurations = max(session.triton.configurations, len(configurations))
    first = session.conditions.configuration % len(configurations)
    earlier, unfit = session.choices, list[Exception]()
    for configuration in (*configurations[first:], *configurations[:first]):
        choice = _described(tuner, configuration)
        session.choose((*earlier, f"autotuned: {choice}"))
        tuner.configs = [configuration]
        try:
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


def _described(tuner: Any, configuration: Any) -> str:
    settings = {name: value for name, value in configuration.all_kwargs().items() if (name, value) != ("num_ctas", 1)}
    return f"{tuner.base_fn.__name__} with {', '.join(f'{name}={value}' for name, value in settings.items())}"
