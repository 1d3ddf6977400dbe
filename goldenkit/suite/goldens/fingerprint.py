"""What made a case's data: its code, rules and libraries. They count only where it cannot be made again the same.

The code is found by reading it, since a machine that cannot run a reference must come to the same digest.
"""

import ast
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial
from importlib.machinery import PathFinder
from importlib.util import decode_source
from itertools import takewhile
from pathlib import Path

from goldenkit.core.digests import digest, file_version
from goldenkit.store.formats.manifest import Manifest, OutputEntry
from goldenkit.suite.case import Case
from goldenkit.suite.imports import is_installed

_ROOTS = {"inputs", "golden", "__init__", "__post_init__", "__getattr__"}
# Code that names one of these may run any file.
_LOADERS = {"import_module", "__import__", "spec_from_file_location", "run_path", "run_module", "exec"}


def fingerprint(case: Case, outputs: Mapping[str, OutputEntry]) -> str:
    """Covers the rules, `inputs`, `golden`, and the statements of suite.py that they lead to.

    So neither other cases nor `launch` have a bearing on it.
    """
    lines = decode_source(case.module.source).split("\n")
    written = (part for part in _statements_used(case) if not _is_plain_import(part))
    code = [line.strip() for part in written for line in lines[part.lineno - 1 : part.end_lineno]]
    return "code:" + digest(*code, ascii([(entry.rule, entry.atol, entry.files) for entry in outputs.values()]))


def module_digests(case: Case) -> dict[str, str]:
    """Returns a digest of each other module of the user's that the data depends on.

    One in the cases folder goes by its path there, and any other by its dotted name.
    """
    used = _statements_used(case)
    imports = [node for part in used for node in ast.walk(part) if isinstance(node, ast.Import | ast.ImportFrom)]
    files = {file for _, file in _definitions(case)}
    if _LOADERS & _names_in(used):
        files |= set(case.module.directory.rglob("*.py"))
    with case.module.active("import"):
        files = _with_their_imports([*files - {case.module.path}, *_imported(imports, case.module.path)])
    return dict(sorted((_name_of(file, case.module.root), _read(file, file_version(file))[0]) for file in files))


def was_edited(case: Case, manifest: Manifest) -> bool:
    """Tells whether its code or rules differ from those in the manifest. A package that is not here cannot."""
    now = module_digests(case)
    stored = {name: value for name, value in manifest.modules.items() if name in now or name.endswith(".py")}
    return now != stored or manifest.source != fingerprint(case, manifest.outputs)


def _name_of(file: Path, root: Path) -> str:
    if file.is_relative_to(root):
        return file.relative_to(root).as_posix()
    packages = takewhile(lambda folder: (folder / "__init__.py").exists(), file.parents)
    return ".".join([*reversed([folder.name for folder in packages]), file.stem])


def _is_plain_import(statement: ast.stmt) -> bool:
    """What such a statement brings in is covered by its module's digest or its package's version."""
    if isinstance(statement, ast.ImportFrom):
        return not any(alias.asname for alias in statement.names)
    return isinstance(statement, ast.Import)


def _statements_used(case: Case) -> list[ast.stmt]:
    """Returns the statements of suite.py, and of the operation's classes there, that the data may depend on."""
    classes = {kind.__name__ for kind in type(case.operation).__mro__}
    own = [node for node in case.module.tree.body if isinstance(node, ast.ClassDef) and node.name in classes]
    top = [node for node in case.module.tree.body if node not in own]
    members = [part for node in own for part in node.body if not isinstance(part, ast.AnnAssign) or part.value]
    places = [line for line, file in _definitions(case) if file == case.module.path]
    used = [node for node in top if any(node.lineno <= line <= (node.end_lineno or 0) for line in places)]
    names = _ROOTS | _names_in(used)
    while more := [part for part in (*top, *members) if part not in used and _may_set(part, names)]:
        used += more
        names |= _names_in(more)
    return used


def _may_set(statement: ast.stmt, names: set[str]) -> bool:
    """Tells whether a statement may bind one of the names, or change the object that one stands for."""
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            decorators = (each.func if isinstance(each, ast.Call) else each for each in statement.decorator_list)
            # As with @REFERENCES.register, a decorator may file it under another name.
            return statement.name in names or any(_owner(each) in names for each in decorators)
        case ast.Import() | ast.ImportFrom():
            return any((alias.asname or alias.name.partition(".")[0]) in {*names, "*"} for alias in statement.names)
        case ast.Assign():
            return not names.isdisjoint(_names_in(statement.targets))
        case ast.AnnAssign() | ast.AugAssign():
            return not names.isdisjoint(_names_in([statement.target]))
        case ast.Expr(ast.Call()):
            return not names.isdisjoint(_names_in([statement]))
    return any(
        _may_set(inner, names)
        for inner in ast.walk(statement)
        if inner is not statement and isinstance(inner, ast.stmt)
    )


def _owner(node: ast.AST) -> str:
    return _owner(node.value) if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _names_in(parts: Iterable[ast.AST]) -> set[str]:
    return {getattr(node, "id", getattr(node, "attr", "")) for part in parts for node in ast.walk(part)} - {""}


def _definitions(case: Case) -> Iterator[tuple[int, Path]]:
    """Yields the line and file of the user's code behind the operation's methods and fields."""
    operation = case.operation
    methods = (getattr(operation, name, None) for name in ("inputs", "golden"))
    pending = [*getattr(operation, "__dict__", {}).values(), *methods]
    seen = set[int]()
    for value in pending:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if code := getattr(value, "__code__", None):
            pending += inspect.getclosurevars(value).nonlocals.values() if inspect.isroutine(value) else ()
            if (file := Path(code.co_filename)).is_file() and not is_installed(file):
                yield code.co_firstlineno, file
        elif isinstance(value, partial):
            pending += [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, tuple | list | dict):
            pending += value.values() if isinstance(value, dict) else value
        elif hasattr(value, "__dict__") and not inspect.ismodule(value):
            kind = value if isinstance(value, type) else type(value)
            pending += filter(inspect.isfunction, vars(kind).values())


def _with_their_imports(files: list[Path]) -> set[Path]:
    found = set[Path]()
    for file in files:
        if file not in found:
            found.add(file)
            files += _imported(_read(file, file_version(file))[1], file)
    return found


@lru_cache(maxsize=1024)
def _read(file: Path, version: object) -> tuple[str, list[ast.Import | ast.ImportFrom]]:
    """Returns a digest of a module that its line ends have no bearing on, and its imports."""
    data = file.read_bytes()
    try:
        nodes = [*ast.walk(ast.parse(data))]
    except (SyntaxError, ValueError):
        nodes = []
    return digest(b"", *data.splitlines()), [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]


def _imported(imports: Iterable[ast.Import | ast.ImportFrom], importer: Path) -> Iterator[Path]:
    """Yields the user's files that those statements would import, and runs none of them."""
    for node in imports:
        if isinstance(node, ast.Import):
            yield from (file for alias in node.names for file in _files_of(alias.name.split("."), None))
        else:
            folders = [str(importer.parents[node.level - 1])] if node.level else None
            package = node.module.split(".") if node.module else []
            yield from (file for alias in node.names for file in _files_of([*package, alias.name], folders))


def _files_of(dotted: list[str], folders: list[str] | None) -> Iterator[Path]:
    for name in dotted:
        # An editable install has a finder of its own.
        finders = [PathFinder] if folders else [each for each in sys.meta_path if isinstance(each, type)]
        spec = next(filter(None, (finder.find_spec(name, folders) for finder in finders)), None)
        if not spec or (spec.origin and is_installed(Path(spec.origin))):
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield Path(spec.origin)
        if not (folders := [*(spec.submodule_search_locations or ())]):
            return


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
