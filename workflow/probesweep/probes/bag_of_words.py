"""The bag-of-words control: features that say which words a row holds, and nothing else."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from probesweep.probes.probe_input import Floats
from probesweep.probes.setting import BAG_OF_WORDS_WIDTH
from probesweep.tasks.rows import TaskRows

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"


def _word_sets(texts: Sequence[str]) -> list[set[str]]:
    """Each text's words and punctuation marks, in lower case."""
    letter = rf"[^\W{UNSPACED}]"
    # `\w` does not match combining marks, so on its own it would split Hindi or Thai words at their vowels.
    marks = [character for character in set().union(*texts) if unicodedata.category(character).startswith("M")]
    if marks:
        letter += f"|[{''.join(sorted(marks))}]"
    word = re.compile(rf"(?:{letter})+|\S")
    return [set(word.findall(text.lower())) for text in texts]


def _row_parts(rows: TaskRows) -> list[list[set[str]]]:
    """For each row, the words of each of its parts, such as the two ends of an arc. Each part gets its own columns."""
    if rows.spans is not None:
        # Spans keep their case, because a capital letter is strong evidence for some tags.
        examples = rows.examples
        span_words = [set(examples.span_text(index).split()) for index in range(len(rows.spans))]
        if not rows.picks:
            return [[words] for words in span_words]
        return [[span_words[pick] for pick in picks] for picks in rows.picks]
    if rows.text_pairs is not None:
        # The shared words are a third part, because a linear probe cannot compute them from the other two.
        pairs = zip(_word_sets(rows.texts), _word_sets(rows.text_pairs), strict=True)
        return [[first, second, first & second] for first, second in pairs]
    return [[words] for words in _word_sets(rows.texts)]


def bag_of_words(rows: TaskRows) -> Floats:
    """An indicator column for each of the commonest words that occur in at least two rows.

    The columns are centred, and all are divided by the same number so that their mean variance is 1.
    """
    bags = []
    for parts in _row_parts(rows):
        bags.append([(part, word) for part, words in enumerate(parts) for word in words])
    counts = Counter(feature for bag in bags for feature in bag)
    repeated = [feature for feature, count in counts.items() if count > 1]
    repeated.sort(key=lambda feature: (-counts[feature], feature))
    columns = {feature: column for column, feature in enumerate(repeated[:BAG_OF_WORDS_WIDTH])}

    x = np.zeros((len(bags), max(len(columns), 1)), np.float32)
    for row, bag in enumerate(bags):
        x[row, [columns[feature] for feature in bag if feature in columns]] = 1
    shares = x.mean(axis=0, dtype=np.float64)
    x -= shares.astype(np.float32)
    x /= np.sqrt(np.mean(shares * (1 - shares))) or 1
    return x
