"""The small suite that `new` writes, and with which `doctor` tries each backend."""

from contextlib import ExitStack
from pathlib import Path
from string import Template

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown, writing
from goldenkit.suite.module import SUITE_FILE

_TEMPLATES = Path(__file__).with_name("templates")


def write_starter(folder: Path, name: str) -> list[Path]:
    """Writes all of its files or none, and replaces nothing."""
    texts = {
        folder / SUITE_FILE: Template((_TEMPLATES / "suite.py.in").read_text()).substitute(name=name),
        folder / "kernel.cu": (_TEMPLATES / "kernel.cu").read_text(),
    }
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as undo:
        for path, text in texts.items():
            with writing(path):
                try:
                    with path.open("x") as file:
                        undo.callback(path.unlink)
                        file.write(text)
                except FileExistsError:
                    raise GoldenkitError(f"{shown(path)} already exists. Choose another name.") from None
        undo.pop_all()
    return list(texts)
