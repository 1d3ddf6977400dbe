"""Prints text as text: no markup, emoji, wrapping or control codes, whatever a name or a kernel's printf holds."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

# Control codes, line separators, the marks that reorder text, and what is no character at all.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Escapes what a terminal would act on. That suits XML too, which cannot hold these characters at all."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Escapes line breaks too, for a name that could otherwise forge the lines after it."""
    return printable(text).replace("\n", "\\n")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """When a reader such as `head` has gone, the work goes on, so the reports and the exit code are true."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        self._console = _Console(stderr=stderr, soft_wrap=True, highlight=False)

    def line(self, *parts: str | tuple[str, str], indent: int = 0) -> None:
        """Each part is text, or text and a rich style."""
        text = Text(" " * indent)
        for part in parts:
            words, style = (part, "") if isinstance(part, str) else part
            words = printable(words).replace("\n", "\n" + " " * indent)
            text.append(words, style)
        self._console.print(text)

    def table(self, rows: Sequence[Sequence[str]], *, left: int, indent: int = 0) -> None:
        """The first row is the heading. The first `left` columns are aligned left, and the rest right."""
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.ljust(width) if column < left else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]
        self.line((lines[0], "bold"), indent=indent)
        if lines[1:]:
            self.line("\n".join(lines[1:]), indent=indent)

    @contextmanager
    def progress(self, total: int | None, label: str) -> Iterator[Callable[[str], None]]:
        """Shows a bar, on a terminal only. Yields the function that advances it and sets its label."""
        if not sys.stdout.isatty():
            yield lambda description: None
            return
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=self._console, transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda description: bar.update(task, advance=1, description=printable(description))
