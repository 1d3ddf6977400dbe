"""The small suite that `new` writes, and with which `doctor` tries each backend."""

from contextlib import ExitStack
from pathlib import Path
from string import Template

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.files import shown, writing
from goldenkit.suite.module import SUITE_FILE

_TEMPLATES = Path(__file__).with_name("templates")
_BY_KERNEL = """\
        kernel = dev.kernel("kernel.cu", f"axpy<{gk.ctype(self.dtype)}>")
        threads = 256
        blocks = (self.n + threads - 1) // threads
        kernel(blocks, threads, (self.a, x, y, output, self.n))
"""
_BY_LAUNCHER = """\
        launcher = dev.function("kernel.cu", f"launch_axpy<{gk.ctype(self.dtype)}>")
        launcher(self.a, x, y, output, self.n, dev.stream)
"""


def write_starter(folder: Path, name: str, *, with_launcher: bool = False) -> list[Path]:
    """Writes all of its files or none, and replaces nothing."""
    kernel, launch = (_TEMPLATES / "kernel.cu").read_text(), _BY_LAUNCHER if with_launcher else _BY_KERNEL
    texts = {
        folder / SUITE_FILE: Template((_TEMPLATES / "suite.py.in").read_text()).substitute(name=name, launch=launch),
        folder / "kernel.cu": kernel + (_TEMPLATES / "launcher.cu").read_text() * with_launcher,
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
