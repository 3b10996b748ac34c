"""The control that shows how far word identity alone goes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from probesweep.probes.cell import Floats
from probesweep.probes.measure import BAG_OF_WORDS_WIDTH
from probesweep.tasks.rows import TaskRows

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"


def _words(texts: Sequence[str]) -> list[set[str]]:
    # `\w` lacks combining marks, and would cut Hindi or Thai words at their vowels.
    marks = "".join(sorted(c for c in set().union(*texts) if unicodedata.category(c).startswith("M")))
    word = re.compile(rf"(?:[^\W{UNSPACED}]{f'|[{marks}]' if marks else ''})+|\S")
    return [set(word.findall(text.lower())) for text in texts]


def _parts(rows: TaskRows) -> list[Sequence[set[str]]]:
    """For each row, the sets of words that get columns of their own."""
    if rows.spans is not None:
        # As they are spelt, since a capital tells much of a word's tag.
        words = [set(word.split()) for word in map(rows.examples.spelling, range(len(rows.spans)))]
        return [[words[pick] for pick in picks] for picks in rows.picks or ([n] for n in range(len(words)))]
    if rows.text_pairs is not None:
        # A linear probe could not find the overlap for itself.
        return [(a, b, a & b) for a, b in zip(_words(rows.texts), _words(rows.text_pairs), strict=True)]
    return [[words] for words in _words(rows.texts)]


def bag_of_words(rows: TaskRows) -> Floats:
    """Presence of the commonest words and marks that occur in two rows or more, centred, on one scale."""
    bags = [[(part, word) for part, words in enumerate(parts) for word in words] for parts in _parts(rows)]
    counts = Counter(token for bag in bags for token in bag)
    common = sorted((token for token in counts if counts[token] > 1), key=lambda t: (-counts[t], t))
    columns = {token: column for column, token in enumerate(common[:BAG_OF_WORDS_WIDTH])}
    x = np.zeros((len(bags), max(len(columns), 1)), np.float32)
    for index, bag in enumerate(bags):
        x[index, [columns[token] for token in bag if token in columns]] = 1
    shares = x.mean(axis=0, dtype=np.float64)
    x -= shares.astype(np.float32)
    x /= np.sqrt(np.mean(shares * (1 - shares))) or 1
    return x
