"""The control that shows how far word identity alone goes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from probesweep.probes.cell import Floats

VOCABULARY = 2000
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"


def bag_of_words(texts: Sequence[str]) -> Floats:
    """Presence of the commonest words and marks that occur in two rows or more, centred, on one scale."""
    # `\w` lacks combining marks, and would cut Hindi or Thai words at their vowels.
    marks = "".join(sorted(c for c in set().union(*texts) if unicodedata.category(c).startswith("M")))
    word = re.compile(rf"(?:[^\W{UNSPACED}]{f'|[{marks}]' if marks else ''})+|\S")
    rows = [set(word.findall(text.lower())) for text in texts]
    counts = Counter(token for row in rows for token in row)
    common = sorted((token for token in counts if counts[token] > 1), key=lambda t: (-counts[t], t))
    columns = {token: column for column, token in enumerate(common[:VOCABULARY])}
    x = np.zeros((len(texts), max(len(columns), 1)), np.float32)
    for index, row in enumerate(rows):
        x[index, [columns[token] for token in row if token in columns]] = 1
    x -= x.mean(axis=0, dtype=np.float64).astype(np.float32)
    x /= x.std(dtype=np.float64) or 1
    return x
