"""Reads and writes the variables of a loaded module."""

from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver

from goldenkit.backends.cuda.driver import checked
from goldenkit.backends.interface import Variable
from goldenkit.backends.variables import Variables
from goldenkit.cudasrc.elf import data_symbols, stable_name
from goldenkit.cudasrc.source import KernelSource


def module_variables(source: KernelSource, image: bytes, module: Any) -> Variables:
    """`module` was loaded from `image`."""

    def read(address: Any, size: int) -> bytes:
        data = np.empty(size, np.uint8)
        checked(driver.cuMemcpyDtoH(data.ctypes.data, address, size))
        return data.tobytes()

    def write(address: Any, data: bytes) -> None:
        checked(driver.cuMemcpyHtoD(address, np.frombuffer(data, np.uint8).ctypes.data, len(data)))

    present = []
    for found in data_symbols(image):
        status, address, size = driver.cuModuleGetGlobal(module, found.symbol.encode())
        if not status.value:  # a shared array has a symbol too, but no address
            access = partial(read, address, size), partial(write, address)
            present.append(Variable(found.name, stable_name(found.symbol), size, *access))
    return Variables(source, present)
