"""Directories that another tool wrote: .bin files and no manifest. The operation says what the bytes mean."""

from pathlib import Path

from msgspec import Struct

from goldenkit.comparison.rules.assess import assess
from goldenkit.comparison.rules.expect import changed
from goldenkit.comparison.rules.tensors import Tensors
from goldenkit.core.dtypes import Array
from goldenkit.core.errors import StoreError
from goldenkit.core.files import shown
from goldenkit.core.words import counted, listed
from goldenkit.store.formats.binfile import read_tensor
from goldenkit.store.names import data_file, golden_name
from goldenkit.suite.case import Case
from goldenkit.suite.goldens.generate import DEFAULT_SEED
from goldenkit.suite.goldens.limits import with_limits


class CaseFiles(Struct, frozen=True):
    tensors: Tensors
    output_files: dict[str, str]  # the file that each output is written to
    notes: tuple[str, ...] = ()


def open_foreign(case: Case, directory: Path) -> CaseFiles:
    used: dict[str, str] = {}

    def read(name: str, like: Array) -> Array:
        # input1.bin is some projects' first input and others' second, so no file serves twice.
        names = [file for file in dict.fromkeys([data_file(name), *case.aliases(name)]) if file not in used.values()]
        present = next((file for file in names if (directory / file).exists()), None)
        if present is None:
            raise StoreError(
                f"{shown(directory)} has no case.json and no {listed(names or [f'file for {name}'], 'or')}. "
                "Add the file, or list its name in the operation's aliases."
            )
        used[name] = present
        return read_tensor(directory / present, like.dtype, like.shape)

    outputs, notes = {}, ["used a directory that has no case.json"]
    drawn = case.draw_inputs(DEFAULT_SEED, notes)
    own = with_limits(case, case.reference(drawn.with_values({n: read(n, like) for n, like in drawn.items()})), notes)
    for name, reference in own.outputs.items():
        golden = read(golden_name(name), reference.array)
        outputs[name] = changed(reference, array=golden)
        if name not in own.snapshots and not (agreement := assess(golden, reference)).ok:
            wrong = counted(agreement.wrong, "element")
            notes.append(f"{used[golden_name(name)]} differs from the suite's own reference in {wrong}")
    renamed = any(file != data_file(name) for name, file in used.items())
    output_files = {name: next(iter(case.aliases(name) if renamed else ()), data_file(name)) for name in outputs}
    if clash := set(output_files.values()) & set(used.values()):
        raise StoreError(f"{shown(directory / clash.pop())} would be both read and written. Change the aliases.")
    return CaseFiles(Tensors(own.inputs, outputs, own.snapshots), output_files, tuple(notes))
