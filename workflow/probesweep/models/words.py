"""Which tokens of a text form one word, as `pll_word_l2r` needs to know."""

from probesweep.models.tokens import TokenizedInput
from probesweep.scripts import has_mark, has_unspaced_letter, is_inside_a_word, word_ranges


def _words_without_offsets(text: TokenizedInput) -> list[int | None]:
    # A token that belongs to no word keeps a negative id of its own.
    words: list[int | None] = [-1 - position for position in range(len(text.ids))]
    for word, (start, end) in enumerate(word_ranges(text.string)):
        for position in text.positions(start, end):
            words[position] = word
    return words


def corrected_word_starts(text: TokenizedInput) -> dict[int, bool]:
    """Whether a word starts, at the positions where a fast tokenizer is wrong about it.

    Some tokenizers end a word at each combining mark. Most treat a sentence without spaces as a single word.
    Those that do not split at spaces treat every sentence as a single word.
    """
    if not text.encoding:
        return {}
    words, offsets = text.encoding.word_ids, text.encoding.offsets
    corrections = {}
    for position in range(1, len(words)):
        if words[position] is None or words[position - 1] is None:
            continue
        start = offsets[position][0]
        around = text.string[max(start - 1, 0) : start + 1]
        # Tokens that share a character, as the bytes of one letter do, stay together.
        is_joined = start < offsets[position - 1][1] or is_inside_a_word(text.string, start)
        if words[position] == words[position - 1]:
            previous_token = text.string[slice(*offsets[position - 1])]
            follows_a_space = previous_token.strip() and any(map(str.isspace, around))
            if (follows_a_space or has_unspaced_letter(around)) and not is_joined:
                corrections[position] = True
        elif has_mark(around) and is_joined:
            corrections[position] = False
    return corrections


def word_ends(text: TokenizedInput) -> list[int]:
    """For each position, the position after the last token of its word.

    A script without spaces does not show its words, so there each token is a word.
    """
    words = text.encoding.word_ids if text.encoding else _words_without_offsets(text)
    corrections = corrected_word_starts(text)
    ends = list(range(1, len(words) + 1))
    for position in reversed(range(1, len(words))):
        starts_a_word = corrections.get(position, words[position] != words[position - 1])
        if not starts_a_word:
            ends[position - 1] = ends[position]
    return ends
