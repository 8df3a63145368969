"""Wraps the library's tags, so that each reads names freely and gets Sendy's expressions."""

from collections.abc import Iterator

from liquid import Environment, Node, Tag, Token, TokenStream
from liquid.builtin.expressions import FilteredExpression
from liquid.builtin.output import OutputNode
from liquid.builtin.tags.assign_tag import AssignNode
from liquid.builtin.tags.case_tag import CaseNode, MultiExpressionBlockNode
from liquid.builtin.tags.cycle_tag import CycleNode
from liquid.builtin.tags.for_tag import ForNode
from liquid.builtin.tags.if_tag import IfNode
from liquid.builtin.tags.tablerow_tag import TablerowNode
from liquid.builtin.tags.unless_tag import UnlessNode
from liquid.exceptions import LiquidError, LiquidSyntaxError
from liquid.token import TOKEN_COLON, TOKEN_DOT, TOKEN_OUTPUT, TOKEN_WORD

from sendy_intake.templates.language.expressions import Converted, When, adapted
from sendy_intake.templates.language.values import as_text

# The library reserves these everywhere, though they mean something only in a loop's tag, or in none of ours.
_ALSO_NAMES = frozenset(("limit", "offset", "cols", "reversed", "continue", "in", "with", "for", "as", "required"))


def is_in(token: Token | None, source: str) -> bool:
    return token is not None and token.start_index >= 0 and token.source == source


class _Stream(TokenStream):
    def into_inner(self, *, tag: Token | None = None, eat: bool = True) -> TokenStream:
        tokens = super().into_inner(tag=tag, eat=eat).tokens
        return TokenStream(_with_names(tokens, in_loop=tag is not None and tag.value in ("for", "tablerow")))


def _with_names(tokens: list[Token], *, in_loop: bool) -> Iterator[Token]:
    kinds = ["", "", *(token.kind for token in tokens), ""]
    for at, token in enumerate(tokens):
        earlier, before, kind, after = kinds[at : at + 4]
        if kind != token.value:  # a reserved word is its own kind
            is_name = False
        elif before == TOKEN_DOT:
            is_name = True
        elif in_loop and kind in _ALSO_NAMES:
            is_name = not (
                (kind == "in" and at == 1)
                or (kind in ("limit", "offset", "cols") and after == TOKEN_COLON)
                or (kind == "continue" and (earlier, before) == ("offset", TOKEN_COLON))
                or (kind == "reversed" and at > 2 and before != TOKEN_COLON)
            )
        else:
            is_name = kind in _ALSO_NAMES
        yield token._replace(kind=TOKEN_WORD) if is_name else token


class AdaptedTag(Tag):
    def __init__(self, env: Environment, original: Tag) -> None:
        super().__init__(env)
        self._original = original

    def get_node(self, stream: TokenStream) -> Node:
        """An error at the end of the input has no position, so it gets that of the tag which was left open."""
        opening = stream.current
        own = _Stream(iter(()), stream.block_depth)
        own.tokens, own.pos = stream.tokens, stream.pos
        try:
            node = self.parse(own)
        except LiquidError as error:
            if not is_in(error.token, opening.source):
                error.token = opening
            raise
        stream.pos = own.pos
        return node

    def parse(self, stream: TokenStream) -> Node:
        name = self._original.name
        if name in ("include", "render"):
            raise LiquidSyntaxError(f"`{name}` is not supported. Share text by a `layout`", token=None)
        if name == TOKEN_OUTPUT:  # the library's own would not use `into_inner`
            node: Node = OutputNode(next(stream), FilteredExpression.parse(self.env, stream.into_inner(eat=False)))
        else:
            node = self._original.parse(stream)
        _adapt(node)
        return node


def _adapt(node: Node) -> None:
    """Whatever a tag prints must be `Text`, or it would count as the template's own HTML."""
    match node:
        case OutputNode():
            node.expression = Converted(node.expression, as_text)
        case CycleNode():
            node.args = [Converted(each, as_text) for each in node.args]
        case AssignNode() | ForNode() | TablerowNode():
            node.expression = adapted(node.expression)
        case IfNode() | UnlessNode():
            node.condition = adapted(node.condition)
            for alternative in node.alternatives:
                alternative.expression = adapted(alternative.expression)
        case CaseNode():
            node.expression = adapted(node.expression)
            for block in node.blocks:
                if isinstance(block, MultiExpressionBlockNode):
                    block.expression = When(node.expression, block.expression)  # type: ignore[assignment]
