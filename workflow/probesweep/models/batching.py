"""Arranging token sequences into batches of a bounded number of tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

Tokens = Sequence[int]
# Attention within a tree is quadratic, so trees stay small against the width of a model.
TREE_TOKENS = 96


@dataclass
class Strand:
    """One row of a batch: a single text, or a tree of texts that share their prefixes."""

    tokens: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)  # each text's row: its places here
    types: Tokens | None = None


def single_strands(texts: Mapping[int, Tokens], types: Mapping[int, Tokens]) -> list[Strand]:
    return [Strand(list(tokens), {row: list(range(len(tokens)))}, types.get(row)) for row, tokens in texts.items()]


def prefix_trees(texts: Mapping[int, Tokens]) -> list[Strand]:
    """Merge common prefixes: a causal model gives a prefix the same states whatever follows it."""
    trees: list[Strand] = []
    previous: Tokens = ()
    path: list[int] = []
    for row in sorted(texts, key=lambda row: tuple(texts[row])):
        tokens = texts[row]
        shared = 0
        while shared < min(len(tokens), len(previous)) and tokens[shared] == previous[shared]:
            shared += 1
        if not trees or len(trees[-1].tokens) + len(tokens) - shared > TREE_TOKENS:
            trees.append(Strand())
            shared = 0
        tree = trees[-1]
        path = [*path[:shared], *range(len(tree.tokens), len(tree.tokens) + len(tokens) - shared)]
        tree.tokens.extend(tokens[shared:])
        tree.paths[row] = path
        previous = tokens
    return trees


def batches(strands: Sequence[Strand], budget: int, may_pad: bool = True) -> list[list[Strand]]:
    """Longest first, so that little is padding and a lack of memory shows at once."""
    result: list[list[Strand]] = []
    for strand in sorted(strands, key=lambda strand: -len(strand.tokens)):
        length = len(result[-1][0].tokens) if result else 0
        if not result or (len(result[-1]) + 1) * length > budget or (not may_pad and len(strand.tokens) < length):
            result.append([])
        result[-1].append(strand)
    return result
