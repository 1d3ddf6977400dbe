"""Splits a file into its declarations, without a preprocessor or any knowledge of types.

It goes by brackets alone, because a grammar loses its place at macros such as PYBIND11_MODULE and AT_DISPATCH.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, field

_COMMENT = r"//(?:\\\r?\n|[^\n])*|/\*.*?\*/"
_STRING = r'"(?:\\.|[^"\\\n])*"'
_TOKEN = re.compile(
    rf"(?P<directive>^[ \t]*\#(?:\\\r?\n|{_COMMENT}|{_STRING}|[^\n])*)|(?P<comment>{_COMMENT})"
    rf"""|(?P<literal>(?:u8|[uUL])?R"(?P<fence>[^\s(]*)\(.*?\)(?P=fence)"|{_STRING}|'(?:\\.|[^'\\\n])+')"""
    r"|\d[\w.']*|\w+|<<<|::|->|[=!<]=|[^\s\\]",
    re.MULTILINE | re.DOTALL,
)
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")
_CLASS_KEYS = {"struct", "class", "union", "enum"}
_BEFORE_A_BODY = {"const", "volatile", "noexcept", "override", "final", "try", "&"}
_TRAILERS = {"->", "requires"}
_ATTRIBUTE = re.compile(r"__\w+__|__declspec|alignas|decltype|noexcept|explicit|requires")
_NOT_A_NAME = {"void", "bool", "char", "short", "int", "long", "float", "double", "unsigned", "const", "static_assert"}


class Token(NamedTuple):
    text: str
    start: int
    end: int


class Declaration(Struct, eq=False):
    kind: Literal["function", "type", "other"]  # a function has a body; its prototype is "other"
    start: int
    end: int
    names: set[str]  # none when it acts without being named: an operator, a static_assert, a macro's use
    head: str  # the tokens before its body or initialiser, with a space between each two
    code: str  # all of them
    members: list["Declaration"] = field(default_factory=list)  # a class's functions and inner classes


class Outline(Struct, frozen=True):
    declarations: list[Declaration]
    directives: list[Token]
    macros: list[Declaration]


def outline(text: str) -> Outline:
    tokens, directives = _tokenize(text)
    macros = []
    for directive in directives:
        if defined := re.match(r"\s*#\s*define\s+(\w+)(.*)", directive.text, re.DOTALL):
            body = _joined(_tokenize("; " + defined[2].replace("#", " "))[0][1:])
            macros.append(Declaration("other", directive.start, directive.end, {defined[1]}, "", body))
    return Outline(list(_Splitter(text, tokens).split(0, len(tokens))), directives, macros)


def _joined(tokens: Sequence[Token]) -> str:
    return " ".join(token.text for token in tokens).replace(" :: ", "::")


def _tokenize(text: str) -> tuple[list[Token], list[Token]]:
    """Leaves out `#if 0`, and any #else that opens or closes a bracket which its #if has already."""
    tokens: list[Token] = []
    directives: list[Token] = []
    branches: list[tuple[int, str]] = []  # where each open one began, and with what
    for match in _TOKEN.finditer(text):
        if match["directive"]:
            directives.append(Token(match[0], *match.span()))
            directive = "".join(match[0].split())
            if directive.startswith(("#el", "#endif")) and branches:
                first, opened_by = branches.pop()
                balance = sum((token.text in _OPENING) - (token.text in _CLOSING) for token in tokens[first:])
                if re.fullmatch(r"#if0(/[/*].*)?", opened_by) or (balance and opened_by.startswith("#el")):
                    del tokens[first:]
                if opened_by.startswith("#if0") and directive.startswith("#el"):
                    directive = "#if"
            if directive.startswith(("#if", "#el")):
                branches.append((len(tokens), directive))
        elif not match["comment"]:
            tokens.append(Token('""' if match["literal"] else match[0], *match.span()))
    return tokens, directives


class _Splitter:
    def __init__(self, text: str, tokens: list[Token]) -> None:
        self._text, self._tokens = text, tokens
        self._words = [*(token.text for token in tokens), ";", ";", ";"]
        self._partner: dict[int, int] = {}
        opened = []
        for at, word in enumerate(self._words):
            if word in _OPENING:
                opened.append(at)
            elif word in _CLOSING and opened:
                self._partner[opened.pop()] = at

    def split(self, at: int, end: int) -> Iterator[Declaration]:
        while at < end:
            if (after := self._after_punctuation(at)) == at:
                after, declaration = self._macro_use(at) or self._declaration(at, end)
                yield declaration
            at = after

    def _after_punctuation(self, at: int) -> int:
        """Namespaces and linkage blocks only hold declarations, so their own tokens belong to none."""
        words = self._words
        if words[at] in (";", "}") or words[at : at + 2] == ["inline", "namespace"]:
            return at + 1
        if words[at] in ("public", "protected", "private"):
            return at + 2
        if words[at : at + 3] == ["extern", '""', "{"]:
            return at + 3
        if words[at] == "namespace":
            stop = next(index for index in range(at, len(words)) if words[index] in ("{", ";"))
            return stop + 1 if words[stop] == "{" else at
        return at

    def _macro_use(self, at: int) -> tuple[int, Declaration] | None:
        """Reads a macro's use on a line of its own, with no semicolon: INSTANTIATE(float), or NAMESPACE_BEGIN."""
        word = self._words[at]
        last = self._partner.get(at + 1, at) if self._words[at + 1] == "(" else at
        if not word.isupper() or not (last > at or re.search("BEGIN|END|NAMESPACE", word)):
            return None
        if last + 1 < len(self._tokens):
            gap, following = self._text[self._tokens[last].end : self._tokens[last + 1].start], self._words[last + 1]
            if "\n" not in gap or not (following.isidentifier() or following == "}"):
                return None
        return last + 1, self._made("other", at, last + 1, last + 1, set())

    def _declaration(self, first: int, end: int) -> tuple[int, Declaration]:
        words, at = self._words, first
        names: set[str] = set()
        members: list[Declaration] = []
        name, angles, head_end = "", 0, 0
        is_class = is_operator = has_parameters = in_initialiser = after_colon = has_members = False
        while at < end and (word := words[at]) not in (";", "}"):
            closing = self._partner.get(at, at)
            if in_initialiser:
                in_initialiser = word != ","
            elif word == "operator":
                is_operator = has_parameters = True
            elif word in ("<", ">") and not is_operator:
                angles = max(0, angles + (1 if word == "<" else -1))
            elif angles:
                pass
            elif word == "{" and is_class and not has_members and words[at - 1] not in (")", "const", "noexcept"):
                head_end, has_members, has_parameters = at, True, False
                names.add(name)
                if "enum" in words[first:at]:
                    names.update(filter(str.isidentifier, words[at:closing]))
                else:
                    members = list(self.split(at + 1, closing))
                after_colon = False
            elif word == "{" and has_parameters and self._opens_a_body(first, at, after_colon):
                return closing + 1, self._made("function", first, at, closing + 1, set() if is_operator else names)
            elif word == "(" and _ATTRIBUTE.fullmatch(words[at - 1]):
                pass
            elif word in ("(", "[", "{", ",", "=", ":") and not after_colon:
                is_pointer = words[at : at + 2] == ["(", "*"] and closing == at + 3
                name = words[at + 2] if is_pointer else name
                names.add(name)
                has_parameters |= word == "("
                after_colon, in_initialiser = word == ":", word == "=" and not is_operator
                head_end = head_end or (at if in_initialiser or word == "{" else 0)
            elif word in _CLASS_KEYS:
                is_class, name = True, ""
            elif word.isidentifier() and not (after_colon or word == "final" or _ATTRIBUTE.fullmatch(word)):
                name = word
            at = closing + 1
        after = min(max(at + (words[at] == ";"), first + 1), end)
        is_macro_use = words[first].isupper() and words[first + 1] == "("
        unnamed = is_operator or is_macro_use or words[first : first + 2] == ["using", "namespace"]
        kind: Literal["type", "other"] = "type" if has_members else "other"
        declaration = self._made(kind, first, head_end or after, after, set() if unnamed else {*names, name})
        declaration.members = [member for member in members if member.kind != "other" or _is_prototype(member)]
        return after, declaration

    def _opens_a_body(self, first: int, brace: int, after_colon: bool) -> bool:
        """The other brace that can follow parentheses is an initialiser: `S() : x{1}`, `ALIGN(16) int x{1}`."""
        before = self._words[brace - 1]
        if before in (")", "}") or after_colon:
            return before in (")", "}")
        is_macro = before.isupper() and self._words[brace - 2] in (")", "const")
        return is_macro or before in _BEFORE_A_BODY or bool(_TRAILERS & {*self._words[first:brace]})

    def _made(
        self, kind: Literal["function", "type", "other"], first: int, head_end: int, after: int, names: set[str]
    ) -> Declaration:
        tokens = self._tokens[first:after]
        head, code = _joined(tokens[: head_end - first]), _joined(tokens)
        return Declaration(kind, tokens[0].start, tokens[-1].end, names - {"", *_NOT_A_NAME}, head, code)


def _is_prototype(member: Declaration) -> bool:
    """Tells whether a member declares a function. When in doubt it is data, which must stay where it is."""
    named = r"(?!__|alignas|decltype)\w*[a-z]\w*|operator[^(]*"
    return bool(re.fullmatch(rf"[^(\[]*[\w>&*~] (?:{named}) \( (?![*&])[^;]*\)(?: const| noexcept)* ;", member.code))
