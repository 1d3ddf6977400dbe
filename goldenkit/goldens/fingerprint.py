"""What made a case's data: its code, rules and libraries. They count only where it cannot be made again the same."""

import ast
import sys
from collections.abc import Mapping
from importlib.util import decode_source

from goldenkit.core.files import digest
from goldenkit.formats.manifest import OutputEntry
from goldenkit.suite.case import Case

# A manifest whose `source` lacks this is from a version that hashed whole files.
PREFIX = "code:"


def fingerprint(case: Case, outputs: Mapping[str, OutputEntry]) -> str:
    """Covers `inputs`, `golden`, and the functions of suite.py that they name, so other cases have no bearing on it."""
    classes = {kind.__name__ for kind in type(case.operation).__mro__}
    top = case.module.tree.body
    members = [part for node in top if isinstance(node, ast.ClassDef) and node.name in classes for part in node.body]
    functions = [node for node in (*top, *members) if isinstance(node, ast.FunctionDef)]
    names, used = {"inputs", "golden"}, []
    while more := [function for function in functions if function.name in names and function not in used]:
        used += more
        names |= {getattr(node, "id", getattr(node, "attr", "")) for part in more for node in ast.walk(part)}
    lines = decode_source(case.module.source).split("\n")
    code = [line.strip() for function in used for line in lines[function.lineno - 1 : function.end_lineno]]
    return PREFIX + digest(*code, ascii([(entry.rule, entry.atol, entry.files) for entry in outputs.values()]))


def suite_libraries(case: Case) -> dict[str, str]:
    """Returns the versions of the loaded packages that suite.py imports, such as PyTorch or SciPy."""
    names = {"torch"} if case.uses_torch else set()
    for node in ast.walk(case.module.tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
            names |= {module.partition(".")[0] for module in modules}
    versions = {
        name: getattr(sys.modules.get(name), "__dict__", {}).get("__version__")
        for name in sorted(names - sys.stdlib_module_names)
    }
    return {name: str(version) for name, version in versions.items() if version}
