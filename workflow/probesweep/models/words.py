"""Which tokens of a text form one word, as `pll_word_l2r` needs to know."""

from probesweep.models.tokens import TokenizedInput
from probesweep.scripts import has_unspaced_letter, is_inside_a_word, word_ranges


def _words_without_offsets(text: TokenizedInput) -> list[int | None]:
    # A token that belongs to no word keeps a negative id of its own.
    words: list[int | None] = [-1 - position for position in range(len(text.ids))]
    for word, (start, end) in enumerate(word_ranges(text.string)):
        for position in text.positions(start, end):
            words[position] = word
    return words


def unspaced_word_starts(text: TokenizedInput) -> set[int]:
    """The positions that a fast tokenizer counts to the word before them only because their script has no spaces."""
    if not text.encoding or not has_unspaced_letter(text.string):
        return set()
    words, offsets = text.encoding.word_ids, text.encoding.offsets
    starts = set()
    for position in range(1, len(words)):
        start = offsets[position][0]
        # Tokens that share a character, as the bytes of one letter do, stay together.
        follows = words[position] is not None and words[position] == words[position - 1]
        if follows and offsets[position - 1][1] <= start and not is_inside_a_word(text.string, start):
            around = text.string[max(start - 1, 0) : start + 1]
            if has_unspaced_letter(around):
                starts.add(position)
    return starts


def word_ends(text: TokenizedInput) -> list[int]:
    """For each position, the position after the last token of its word.

    A script without spaces does not show its words, and a whole sentence is none. There each token is a word.
    """
    words = text.encoding.word_ids if text.encoding else _words_without_offsets(text)
    starts = unspaced_word_starts(text)
    ends = list(range(1, len(words) + 1))
    for position in reversed(range(len(words) - 1)):
        if words[position + 1] == words[position] and position + 1 not in starts:
            ends[position] = ends[position + 1]
    return ends
