"""The runtime's calls by which a binary, as it is loaded, names its device code, kernels and variables."""

from functools import cached_property
from typing import cast

from msgspec import Struct, field

from goldenkit.compile.toolkit.fatbinary import MAGIC
from goldenkit.core.errors import UnsupportedError
from goldenkit.core.kinds import Kind
from goldenkit.device.geometry import Dim3
from goldenkit.device.launch import Kernel
from goldenkit.device.launchers.runtime import Host, fault, serves
from goldenkit.device.session import Session
from goldenkit.device.spans import Span
from goldenkit.sim import card
from goldenkit.sim.executable import Executable
from goldenkit.sim.runtime.library import SimLibrary
from goldenkit.sim.runtime.textures import TexturingRuntime
from goldenkit.sim.runtime.units import Unit, embedded_units

# Values of cudaFuncAttribute.
MOST_DYNAMIC_SHARED, CARVEOUT, NEEDS_CLUSTER, _CLUSTER_X, _CLUSTER_Y, _CLUSTER_Z, LARGE_CLUSTERS, POLICY = range(8, 16)


class _File(Struct, eq=False, dict=True):
    host: Host
    text: int  # the address of what the toolkit has embedded; 0 if another compiler made it
    linked_in: int  # with -rdc, an address that all files of its binary share
    library: SimLibrary | None = None  # if dev.function built it
    managed: dict[int, str] = field(default_factory=dict)  # symbols, by where the host keeps a pointer to each

    @cached_property
    def unit(self) -> Unit:
        if not self.text:
            raise UnsupportedError(
                "a kernel was built for a GPU, and sim cannot run it. Build its file under `goldenkit exec`, or add "
                "that to the options of dev.function."
            )
        together = [each for each in _files.values() if each is self or each.linked_in == self.linked_in != 0]
        for file, unit in zip(together, embedded_units([self.host.text(each.text) for each in together]), strict=True):
            file.unit = unit
        return self.unit


class Registered(Struct):
    """A kernel."""

    file: _File
    symbol: str
    attributes: dict[int, int] = field(default_factory=dict)  # those that host code has set

    @property
    def build(self) -> Executable:
        return self.file.unit.optimised(self.symbol)

    @property
    def fit(self) -> card.Fit:
        return self.build.fit

    @property
    def allowed_dynamic(self) -> int:
        return self.attributes.get(MOST_DYNAMIC_SHARED, card.USUAL_SHARED - self.fit.static_shared)

    @property
    def cluster(self) -> Dim3 | None:
        x, y, z = (self.attributes.get(axis, 0) for axis in (_CLUSTER_X, _CLUSTER_Y, _CLUSTER_Z))
        return (x, y, z) if x or y or z else None

    def kernel(self, session: Session) -> Kernel:
        kept, key = self.file.library.kernels if self.file.library else session.programs, (self.file.unit, self.symbol)
        if key not in kept:
            kept[key] = self.file.unit.kernel(self.symbol)
        return kept[key]


# An extension is loaded once for a process, and serves all its sessions. These are by addresses in the host's memory.
_files: dict[int, _File] = {}
_kernels: dict[int, Registered] = {}
_variables: dict[int, tuple[_File, str]] = {}


class RegisteringRuntime(TexturingRuntime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._loaded: list[SimLibrary] = []  # once for each of its files

    @serves("__cudaRegisterFatBinary")
    def _register_file(self, wrapper: int) -> int:
        magic, is_relocatable, text, binary = self.host.load(wrapper, "IIQQ")
        file = _files[wrapper] = _File(self.host, text if magic == MAGIC else 0, binary if is_relocatable else 0)
        # dev.function has the PTX of its files already, and their objects name no origin.
        if file.text and self.library and self.host.read(text, 1) == b"\n":
            file.library, file.linked_in = cast(SimLibrary, self.library), 0
            file.unit = file.library.units[self._loaded.count(file.library)]
            file.unit.code.globals.reset()
            self._loaded.append(file.library)
        return wrapper

    @serves("__cudaRegisterFunction")
    def _register_kernel(self, handle: int, stub: int, symbol: int) -> None:
        _kernels[stub] = Registered(_files[handle], self.host.text(symbol))

    @serves("__cudaRegisterVar")
    def _register_variable(self, handle: int, stand_in: int, symbol: int) -> None:
        _variables[stand_in] = _files[handle], self.host.text(symbol)

    @serves("__cudaRegisterManagedVar")
    def _register_managed(self, handle: int, pointer: int, symbol: int) -> None:
        _files[handle].managed[pointer] = self.host.text(symbol)

    @serves("__cudaInitModule")
    def _share_managed(self, handle: int) -> int:
        file = _files[handle]
        for pointer, symbol in file.managed.items():
            if placed := file.unit.variable(symbol):
                self.host.share(placed[1])
                self.host.store(pointer, "Q", placed[0].address)
                _variables[placed[0].address] = file, symbol
                self.symbol(placed[0].address)
        return True

    @serves("__cudaRegisterFatBinaryEnd")
    def _end_file(self) -> None:
        """Nothing is decoded before it is used."""

    @serves("__cudaUnregisterFatBinary")
    def _unregister_file(self, handle: int) -> None:
        file = _files.pop(handle, None)
        for stub in [stub for stub, each in _kernels.items() if each.file is file]:
            del _kernels[stub]
        for stand_in in [stand_in for stand_in, (owner, _) in _variables.items() if owner is file]:
            del _variables[stand_in]

    def registered(self, stub: int) -> Registered:
        if stub not in _kernels:
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} something that is no kernel")
        return _kernels[stub]

    def variable_at(self, stand_in: int) -> Span | None:
        file, symbol = _variables.get(stand_in, (None, ""))
        placed = file.unit.variable(symbol) if file else None
        return placed[0] if placed else None
