"""A model's Markdown as a tree of a few harmless elements. Links, images and HTML stay the text that they were."""

from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

RULES = ("heading", "list", "blockquote", "fence", "hr", "table", "emphasis", "backticks", "newline", "escape")
PARSER = MarkdownIt("zero").enable(RULES)
# Longer text is shown as it was written: parsing takes about a second a megabyte.
MAX_CHARS = 20_000


def markdown_tree(text: str) -> list[Any] | None:
    """Each node is text, or [tag, attributes, *children]. None where the text has no markup to show."""
    if len(text) > MAX_CHARS:
        return None
    root = SyntaxTreeNode(PARSER.parse(text))
    if all(node.type in ("root", "paragraph", "inline", "text", "softbreak") for node in root.walk()):
        return None
    return _children(root)


def _children(parent: SyntaxTreeNode) -> list[Any]:
    return [made for node in parent.children for made in _nodes(node)]


def _nodes(node: SyntaxTreeNode) -> list[Any]:
    match node.type:
        case "text":
            return [node.content]
        case "inline":
            return _children(node)
        case "softbreak":
            return [["br", {}]]
        case "fence":
            return [["pre", {}, node.content]]
        case "code_inline":
            return [["code", {}, node.content]]
        case "heading":
            return [["h4", {}, *_children(node)]]
    start = {"start": node.attrs["start"]} if "start" in node.attrs else {}
    return [[node.tag, start, *_children(node)]]
