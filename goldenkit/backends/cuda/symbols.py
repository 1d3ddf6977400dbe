"""Writes to the variables of a loaded module."""

from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver

from goldenkit.backends.cuda.driver import checked
from goldenkit.backends.variables import Variable, Variables
from goldenkit.cudasrc.elf import data_symbols
from goldenkit.cudasrc.source import KernelSource


def module_variables(source: KernelSource, image: bytes, module: Any) -> Variables:
    """`module` was loaded from `image`."""

    def write(symbol: str, data: bytes) -> None:
        address = checked(driver.cuModuleGetGlobal(module, symbol.encode()))
        checked(driver.cuMemcpyHtoD(address, np.frombuffer(data, np.uint8).ctypes.data, len(data)))

    present = (Variable(found.name, found.size, partial(write, found.symbol)) for found in data_symbols(image))
    return Variables(source, present)
