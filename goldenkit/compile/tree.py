"""Parses CUDA with tree-sitter."""

import re
from collections.abc import Iterator

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

# The grammar stumbles over some of these, and none holds anything worth changing.
_ATTRIBUTE = re.compile(
    rb"\b(?:__align__|__cluster_dims__|__launch_bounds__|__maxnreg__)\s*\((?:[^()]|\([^()]*\))*\)|^\xef\xbb\xbf"
)


def parse(code: bytes) -> Node:
    """Offsets in the tree are those in `code`."""
    blanked = _ATTRIBUTE.sub(lambda match: re.sub(rb"[^\n]", b" ", match[0]), code)
    return Parser(Language(tree_sitter_cuda.language())).parse(blanked).root_node


def first_unparsed_line(source: str) -> int | None:
    nodes = descendants(parse(source.encode(errors="surrogateescape")))
    return next((node.start_point.row + 1 for node in nodes if node.is_error), None)


def text_of(node: Node | None) -> str:
    return ((node and node.text) or b"").decode(errors="surrogateescape")


def descendants(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.children)


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        yield (node := node.parent)
