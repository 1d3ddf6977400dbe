"""The few CUDA constructs that no macro can turn into host C++. Works on preprocessed text and keeps its lines."""

import re

# Static shared memory is at most 48 KiB, so at this alignment no two arrays touch, and an overrun lands in a gap.
# `used` stops the compiler from concluding that an array nobody writes is zero.
_SHARED = " thread_local __attribute__((used, aligned(65536))) "

_LITERAL = r'"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\''
_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_ALIGNMENT = re.compile(rf"\b(?:alignas|__attribute__)\s*{_PARENTHESES}")
_LINE_MARKER = re.compile(r"^#.*$", re.MULTILINE)
_TOKEN = re.compile(rf"^#.*$|{_LITERAL}|\b(?:__shared__|__cluster_dims__|asm|__asm__|__asm)\b", re.MULTILINE)
_BOUNDS = re.compile(rf"{_LITERAL}|(?P<bounds>\b__launch_bounds__(?:\s|^#.*$)*\()", re.MULTILINE)
_ASM = re.compile(r"\w+(?:\s+|volatile\b|__volatile__\b|inline\b)*\(")
_CLUSTER = re.compile(rf"\w+\s*{_PARENTHESES}([^{{;]*[{{;])")
_DEVICE = re.compile(r"__device__\b(?<!\w__device__)")
_VARIABLE = re.compile(rf"(?:{_ALIGNMENT.pattern}|\[[^\]]*\]|\b(?!operator\b)\w+\b|[^\w(;={{\[])*+[;={{]")
_UNSIZED_ARRAY = re.compile(r"(\w+)\s*\[\s*\]")
_SYSTEM_HEADER = re.compile(r'# \d+ ".*"(?: \d)* 3\b')


def rewrite(text: str) -> str:
    text = _with_launch_bounds(_DEVICE.sub(_device, text))
    pieces, done, in_system_header = [], 0, False
    for token in _TOKEN.finditer(text):
        word, start = token[0], token.start()
        if word.startswith("# "):
            in_system_header = bool(_SYSTEM_HEADER.match(word))
        if start < done or word[0] in "#\"'":
            continue
        if word == "__shared__":
            start = max(done, *(text.rfind(boundary, done, start) + 1 for boundary in ";{}"))
            end = text.find(";", token.end()) % (len(text) + 1)
            replacement = _shared(text[start:end])
        elif word == "__cluster_dims__" and (match := _CLUSTER.match(text, start)):
            stop = 'gk_unsupported("thread block clusters");' if match[1].endswith("{") else ""
            end, replacement = match.end(), _line_breaks(text[start : match.start(1)]) + match[1] + stop
        elif not in_system_header and (match := _ASM.match(text, start)):
            end = _closing(text, match.end())
            if re.match(r'\s*""\s*[:)]', text[match.end() : end]) and not re.search(r"\(", text[match.end() : end]):
                continue
            # An empty template with operands is an optimisation barrier, which means nothing here.
            empty = re.match(r'\s*""\s*:', text[match.end() : end])
            replacement = ("(void)0" if empty else 'gk_unsupported("inline PTX")') + _line_breaks(text[start:end])
        else:
            continue
        pieces += [text[done:start], replacement]
        done = end
    return "".join([*pieces, text[done:]])


def _with_launch_bounds(text: str) -> str:
    """Moves each kernel's __launch_bounds__ into a check at the top of its body."""
    while "__launch_bounds__" in text and (
        bounds := next((match for match in _BOUNDS.finditer(text) if match["bounds"]), None)
    ):
        start, end = bounds.start(), _closing(text, bounds.end())
        check = "gk_launch_bounds(" + " ".join(_LINE_MARKER.sub("", text[bounds.end() : end]).split()) + ";"
        head = re.compile(r"[^{;]*[{;]").match(text, end)
        if head and head[0].endswith(";"):  # a prototype, so the body comes later
            name = re.search(r"\b(?!__)(\w+)\s*\(", head[0])
            head = name and re.compile(rf"\bvoid\s+{name[1]}\s*{_PARENTHESES}\s*{{").search(text, head.end())
        rest = text[end : head.end()] + check + text[head.end() :] if head else text[end:]
        text = text[:start] + _line_breaks(text[start:end]) + rest
    return text


def _device(word: re.Match[str]) -> str:
    """`launch` may set a variable, so the compiler must not take its first value for granted."""
    return "__attribute__((used))" if _VARIABLE.match(word.string, word.end()) else " " * len(word[0])


def _shared(declaration: str) -> str:
    """Line markers within the declaration stay as they are."""
    markers = _LINE_MARKER.findall(declaration)
    code = _ALIGNMENT.sub(lambda match: _line_breaks(match[0]), _LINE_MARKER.sub("#", declaration))
    if re.search(r"\bextern\b", code):
        code = re.sub(r"\b(extern|__shared__)\b", "", code)
        code = re.sub(
            rf"{_UNSIZED_ARRAY.pattern}((?:\s*\[[^\]]*\])*)", r"(*const \1)\2 = ::goldenkit::DynamicShared{}", code
        )
    else:
        code = code.replace("__shared__", _SHARED)
    return _LINE_MARKER.sub(lambda _: markers.pop(0), code)


def _line_breaks(removed: str) -> str:
    return "\n".join(line if line.startswith("#") else "" for line in removed.split("\n"))


def _closing(text: str, position: int) -> int:
    """Returns the position just after the parenthesis that closes the one before `position`."""
    depth = 1
    for token in re.compile(rf"{_LITERAL}|[()]").finditer(text, position):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if not depth:
            return token.end()
    return len(text)
