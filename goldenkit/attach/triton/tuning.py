"""Has an autotuned kernel run one configuration for its caller, hold others to that, and time none.

Triton's own tuner runs a kernel many times on the caller's tensors, at the first call with each key. With
`Conditions.tuning` that is done once, with the tuner's hooks, to see whether the first result survives it.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from goldenkit.attach.triton.compiling import compile_each
from goldenkit.attach.triton.results import CallTensors, Contents
from goldenkit.device.clues import TUNING, Clue, ClueKind
from goldenkit.device.session import Session

# Triton's autotuner passes over a configuration that raises one of these.
_UNFIT = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")
_ever_tuned: set[object] = set()


def run_tuned(
    session: Session, run: Callable[..., Any], tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """`run` is the autotuner's own."""
    configurations, named = tuner.configs, dict(zip(tuner.arg_names, args, strict=False))
    # A performance model is not asked, since it only guesses which are slow.
    if len(configurations) > 1 and tuner.early_config_prune:
        configurations = [*tuner.early_config_prune(configurations, named, **kwargs)]
    if len(tuner.configs) == 1 or not configurations or kwargs.get("warmup"):
        return run(tuner, *args, **kwargs)
    return _Call(session, partial(run, tuner), tuner, configurations, args, kwargs).make()


class _Call:
    def __init__(
        self,
        session: Session,
        run: Callable[..., Any],
        tuner: Any,
        configurations: Sequence[Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._session, self._run, self._tuner, self._args, self._kwargs = session, run, tuner, args, kwargs
        self._name, self._named = tuner.base_fn.__name__, dict(zip(tuner.arg_names, args, strict=False)) | kwargs
        self._configurations = {_described(tuner, each): each for each in configurations}
        self._key = tuner, _key_of(tuner, self._named)
        self._is_first = self._key[1] not in tuner.cache and self._key not in session.tuning_keys
        self._is_tuned = self._is_first and _candidates(tuner, len(configurations)) > 1
        session.tuning_keys.add(self._key)

    def make(self) -> Any:
        session, usage, choices = self._session, self._session.triton, [*self._configurations]
        first, others = self._share(choices)
        may_compare = bool(others or (usage and usage.share and self._is_tuned and self._key not in _ever_tuned))
        tensors = CallTensors(session.tensors, self._named) if session.tensors else None
        kept = tensors.kept_by(self._name) if tensors else []
        if session.conditions.pinned in choices:
            self._poison(kept)
        before = tensors.saved() if tensors and may_compare and tensors.are_all_known else None
        choice, result = self._first_that_fits([*choices[first:], *choices[:first]])
        if usage:
            usage.chosen.add(choice)
            usage.configurations = max(usage.configurations, len(choices))
            usage.tuned.update([self._name] if self._is_tuned else [])
        if tensors and before is not None:
            self._hold_to(choice, [choices[each] for each in others if choices[each] != choice], tensors, before, kept)
        return result

    def _share(self, choices: Sequence[str]) -> tuple[int, Sequence[int]]:
        """Returns the configuration whose result the caller gets, and those that are only held to it."""
        conditions, usage = self._session.conditions, self._session.triton
        if usage and usage.share:
            first, others = usage.share(f"{self._tuner.base_fn.__module__}.{self._name}", choices)
        else:
            # A wrapper may keep the first one's compiled kernel, and never come here again.
            first, others = (
                conditions.configuration % len(choices),
                range(0 if conditions.configuration else len(choices)),
            )
        if conditions.pinned in choices:
            return choices.index(conditions.pinned), ()
        return first, others if conditions.is_first and self._is_first and not conditions.watch else ()

    def _first_that_fits(self, choices: Sequence[str]) -> tuple[str, Any]:
        unfit, earlier = list[Exception](), self._session.choices
        for choice in choices:
            self._session.choose(earlier)
            with self._passing_over_if_unfit(choice, unfit):
                return choice, self._launch(
                    choice, as_the_tuner_does=self._is_tuned and self._session.conditions.tuning
                )
        self._session.choose(earlier)
        raise unfit[0]

    def _hold_to(
        self, first: str, others: Sequence[str], tensors: CallTensors, before: Contents, kept: Sequence[int]
    ) -> None:
        """Makes the call in other ways from the same memory, and then leaves what the first way left."""
        session, choices, best = self._session, self._session.choices, self._tuner.best_config
        assert session.tensors
        ways = [(each, False) for each in others]
        if session.triton and session.triton.share and self._is_tuned and self._key not in _ever_tuned:
            _ever_tuned.add(self._key)
            ways[:0] = [(first, True)] if session.tensors.updated_in_place else []
        if not ways:
            return
        result = expected = tensors.saved()

        def launch(choice: str, *, as_the_tuner_does: bool = False) -> None:
            tensors.restore(before)
            self._poison(kept)
            session.choose(tuple(each for each in choices if first not in each))
            self._launch(choice, as_the_tuner_does=as_the_tuner_does)

        compile_each(self._tuner, [self._configurations[each] for each in others], self._args, self._kwargs)
        with session.aside():
            if kept:
                launch(first)
                expected = tensors.saved()
            for choice, is_tuning in ways:
                with self._passing_over_if_unfit(choice, []):
                    launch(choice, as_the_tuner_does=is_tuning)
                    if found := tensors.difference_from(expected):
                        how = f"once Triton's tuner has run {self._name}" if is_tuning else f"in {choice}"
                        words = f"{found[0]} {how}, beside {'one launch' if is_tuning else first}"
                        subject = TUNING if is_tuning else choice
                        session.add_clues([Clue(ClueKind.CONFIGURATION, subject, partial(str, words), found[1])])
        tensors.restore(result)
        session.choose(choices)
        self._tuner.best_config = best

    def _poison(self, addresses: Sequence[int]) -> None:
        for address in addresses if self._session.tensors else ():
            self._session.tensors.poison(address)  # type: ignore[union-attr]

    def _launch(self, choice: str, *, as_the_tuner_does: bool) -> Any:
        tuner, every = self._tuner, self._tuner.configs
        self._session.choose((*self._session.choices, f"autotuned: {choice}"))
        tuner.configs = [self._configurations[choice]]
        try:
            if as_the_tuner_does:
                _run_as_the_tuner_does(tuner, tuner.configs[0], self._args, self._kwargs)
            with self._session.configured(choice):
                return self._run(*self._args, **self._kwargs)
        finally:
            tuner.configs = every

    @contextmanager
    def _passing_over_if_unfit(self, choice: str, unfit: list[Exception]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not {type(error).__name__, type(error.__cause__).__name__} & {*_UNFIT}:
                raise
            unfit.append(error)
            self._session.passed_over(choice, str(error).partition("\n")[0].partition(". ")[0])


def _key_of(tuner: Any, arguments: dict[str, Any]) -> tuple[object, ...]:
    given = {name: value for name, value in arguments.items() if name in tuner.arg_names}
    dtypes = (str(value.dtype) for value in given.values() if hasattr(value, "dtype"))
    return (*(given[name] for name in tuner.keys if name in given), *dtypes)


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
