"""Tells a kernel's files' device code from their host code."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from goldenkit.compile.host_names import HOST_CODE, HOST_HEADER, INCLUDED, TORCH_TYPE, has_host_code
from goldenkit.compile.outline import Declaration, outline
from goldenkit.compile.source import KernelSource

_WORD = re.compile(r"[A-Za-z_]\w*")
_CALLED = re.compile(r"(\w+) [(<]")
_DEVICE = re.compile(r"\b__(?:device|global|constant|shared|managed)__\b")
_ATTRIBUTE = re.compile(r"__attribute__|__declspec|\[ \[")
# Both sides use these, so they are left out only when no device code names them.
_SHARED_LIBRARY = re.compile(r"(cub|thrust)/.*")


class Split:
    """Sorts declarations by name alone: those marked for the device, what they lead to, and the rest."""

    def __init__(self, source: KernelSource) -> None:
        self._source = source
        self.outlines = {
            path: outline(text)
            for path, text in source.texts.items()
            if path not in source.library_headers or not _is_ready_for_nvrtc(text)
        }
        self._declarations = [part for file in self.outlines.values() for part in file.declarations]
        whole = (text for path, text in source.texts.items() if path not in self.outlines)
        self._asked_for = " ".join({*_WORD.findall(" ".join([source.name, *source.options_starting("-D"), *whole]))})
        self._macros: dict[str, str] = {}
        for macro in (macro for file in self.outlines.values() for macro in file.macros):
            for name in macro.names:
                self._macros[name] = f"{self._macros.get(name, '')} {macro.code}"

    def device_text(self, path: Path) -> str:
        """Returns a file with its host code blanked out. Every character keeps its line and column."""
        file, text = self.outlines[path], self._source.texts[path]
        characters = list(text)
        for part in self.host_parts(path):
            characters[part.start : part.end] = re.sub(r"\S", " ", text[part.start : part.end])
        for directive in file.directives:
            spelled = re.sub(r"\S", " ", directive.text) if self._is_host_include(directive.text) else directive.text
            characters[directive.start : directive.end] = spelled
        return "".join(characters)

    def host_parts(self, path: Path) -> Iterator[Declaration]:
        pending = list(self.outlines[path].declarations)
        while pending:
            if (part := pending.pop()) in self._kept:
                pending += part.members
            else:
                yield part

    def dropped_rivals(self) -> Iterator[tuple[Path, Declaration]]:
        """Yields the overloads and specialisations that are left out, though the kernel uses their name."""
        used = {name for part in self._kept for name in part.names} & self.kernel_words - {self._source.bare_name}
        for path in self.outlines:
            for part in self.host_parts(path):
                is_launcher = "<<<" in self._expanded(part.code)
                if part.names & used and "template" in part.head and not (is_launcher or TORCH_TYPE.search(part.head)):
                    yield path, part

    def host_macros(self, path: Path) -> list[Declaration]:
        dropped = " ".join(part.code for file in self.outlines for part in self.host_parts(file))
        only_there = set(_WORD.findall(self._expanded(dropped))) - self._device_words
        return [macro for macro in self.outlines[path].macros if macro.names & only_there]

    def is_constant(self, part: Declaration) -> bool:
        return part.kind != "function" and "__constant__" in self._expanded(part.head)

    @cached_property
    def kernel_words(self) -> set[str]:
        """The words that this one kernel may use. It holds too much rather than too little."""
        roots = [part for part in self._kept if self._source.bare_name in part.names]
        used = self._reached([*roots, *(part for part in self._kept if not part.names)]) if roots else self._kept
        return set(_WORD.findall(self._expanded(" ".join([self._asked_for, *map(_own_code, used)]))))

    @cached_property
    def _kept(self) -> set[Declaration]:
        # Device code on PyTorch's types cannot compile, so it stays only to fail a kernel that needs it.
        parts = (part for part in self._declarations if part not in self._for_host and not TORCH_TYPE.search(part.code))
        kept = self._reached(part for part in parts if not part.names or self._is_for_device(part))
        # Left behind, an attribute would attach itself to the next declaration that stays.
        for part, following in reversed(list(pairwise(self._declarations))):
            if following not in kept and self._is_attribute(part):
                kept.discard(part)
        return kept

    def _is_attribute(self, part: Declaration) -> bool:
        """Tells whether it is the use of a macro, on a line of its own, that stands for nothing but an attribute."""
        body = self._macros.get(part.code.partition(" ")[0], "")
        return not part.names and bool(_ATTRIBUTE.search(body)) and not re.search(r"[;{}]", part.code + body)

    @cached_property
    def _device_words(self) -> set[str]:
        return set(_WORD.findall(self._expanded(" ".join([self._asked_for, *map(_own_code, self._kept)]))))

    @cached_property
    def _for_host(self) -> set[Declaration]:
        """The declarations that show themselves to be host code, or call a function that does."""
        parts = [part for part in _with_members(self._declarations) if part.kind != "type"]
        unmarked = {part: self._expanded(part.code) for part in parts if not self._is_for_device(part)}
        on_device = {name for part in parts if part not in unmarked or "constexpr" in part.head for name in part.names}
        launchers = {part for part in unmarked if self._source.bare_name in part.names and "(" in part.head}
        found = {part for part, code in unmarked.items() if HOST_CODE.search(code)}
        found |= launchers.intersection(self._declarations) if self._source.bare_name in on_device else set()
        found |= set(filter(_is_specialised_for_torch, self._declarations))
        while True:
            functions = (part for part in self._declarations if part in found and part.kind == "function")
            names = {name for part in functions for name in part.names} - on_device
            callers = {part for part, code in unmarked.items() if names.intersection(_CALLED.findall(code))}
            if callers <= found:
                # Without one constexpr specialisation or overload, another would be taken in silence.
                uses = Counter(name for part in parts for name in part.names)
                rivals = {part for part in found if "constexpr" in part.head and any(uses[n] > 1 for n in part.names)}
                needed = {part for part in rivals if not TORCH_TYPE.search(part.head)}
                return {part for part in found if "virtual" not in part.head.split()} - needed
            found |= callers

    def _reached(self, roots: Iterable[Declaration]) -> set[Declaration]:
        reached: set[Declaration] = set()
        words, called = set(self._asked_for.split()), set(self._asked_for.split())
        waiting = set(self._declarations) - self._for_host
        more = {*roots, *(part for part in waiting if part.names & words)}
        while more:
            reached |= more
            code = self._expanded(" ".join(map(_own_code, more)))
            words.update(_WORD.findall(code))
            called.update(_CALLED.findall(code))
            members = {member: part for part in more for member in part.members if member not in self._for_host}
            waiting = (waiting | members.keys()) - reached
            more = {member for member, owner in members.items() if self._is_implied(member, owner)}
            more |= {part for part in waiting if part.names & (called if self._must_be_called(part) else words)}
            more -= reached
        return reached

    def _is_implied(self, member: Declaration, owner: Declaration) -> bool:
        """Tells whether a class needs this member even if no code names it, as it does a constructor."""
        special = not member.names or member.names & owner.names or re.search(r"\b(virtual|override)\b", member.head)
        return bool(special) or member.kind == "type" or "constexpr" in member.head or self._is_for_device(member)

    def _must_be_called(self, part: Declaration) -> bool:
        """Tells whether only a call counts as a use, so that a variable `scale` brings in no function scale()."""
        return part.kind == "function" and "constexpr" not in part.head and not self._is_for_device(part)

    def _is_for_device(self, part: Declaration) -> bool:
        return bool(_DEVICE.search(self._expanded(part.head))) or any(map(self._is_for_device, part.members))

    def _is_host_include(self, directive: str) -> bool:
        if not (included := INCLUDED.match(directive)):
            return False
        name, own = included[1], self._source.texts.keys() - self._source.library_headers
        if any(str(path).endswith(f"/{name}") for path in own):
            return False
        if library := _SHARED_LIBRARY.fullmatch(name):
            return library[1] not in self._device_words
        return bool(HOST_HEADER.fullmatch(name))

    def _expanded(self, code: str) -> str:
        """Returns the code, followed by the body of every macro that it may use."""
        used: set[str] = set()
        bodies = [code]
        for body in bodies:
            new = (self._macros.keys() & _WORD.findall(body)) - used
            used |= new
            bodies += [self._macros[name] for name in new]
        return " ; ".join(bodies)


def _is_ready_for_nvrtc(library_header: str) -> bool:
    """Tells whether a header can stay whole, which matters because libraries are huge."""
    if "__constant__" in library_header:
        return False
    return "__CUDACC_RTC__" in library_header or not has_host_code(library_header)


def _is_specialised_for_torch(part: Declaration) -> bool:
    return part.head.startswith("template < >") and bool(TORCH_TYPE.search(part.head))


def _own_code(part: Declaration) -> str:
    code = part.code
    for member in part.members:
        code = code.replace(member.code, "")
    return code


def _with_members(parts: Iterable[Declaration]) -> Iterator[Declaration]:
    for part in parts:
        yield part
        yield from _with_members(part.members)
