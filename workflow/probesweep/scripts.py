"""What a word is in any script, from Unicode's properties and not from lists of characters."""

import regex

# A combining mark or a zero-width joiner belongs to the letter before it.
WORD_CHARACTER = r"[\p{L}\p{N}\p{M}\p{Join_Control}_]"
# The scripts that put no space between words: Chinese, Japanese, Thai, Khmer, Burmese, Tibetan and others.
UNSPACED_LETTER = r"[[\p{L}\p{M}]&&[\p{lb=Ideographic}\p{lb=CJ}\p{lb=Complex_Context}\p{Tibetan}]]"
# Letters between which a word cannot begin or end. Korean has spaces, but joins its particles to the word.
JOINED_LETTER = rf"[{WORD_CHARACTER}--{UNSPACED_LETTER}--\p{{Hangul}}]"

_UNSPACED = regex.compile(UNSPACED_LETTER, regex.VERSION1)
_INSIDE_A_WORD = regex.compile(rf"(?<={JOINED_LETTER}){JOINED_LETTER}|(?<=\S)[\p{{M}}--\p{{VS}}]", regex.VERSION1)
# A word of a script with spaces, a letter of one without, or any other character. Marks stay with their letter.
_WORD = regex.compile(rf"[{WORD_CHARACTER}--{UNSPACED_LETTER}]+|\S\p{{M}}*", regex.VERSION1)
# Normalising a text can merge marks, and the vowels and finals of Korean, into the character before them.
_OWN_CHARACTER = regex.compile(r"[[\p{L}\p{N}\p{S}\p{P}]--[\p{GCB=Extend}\p{GCB=V}\p{GCB=T}]]", regex.VERSION1)


def word_ranges(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _WORD.finditer(text)]


def has_mark(text: str) -> bool:
    return not text.isascii() and bool(regex.search(r"[\p{M}\p{Join_Control}]", text))


def has_own_character(text: str) -> bool:
    """Whether the text holds more than spaces, invisible characters and marks."""
    return bool(_OWN_CHARACTER.search(text))


def has_unspaced_letter(text: str) -> bool:
    return not text.isascii() and bool(_UNSPACED.search(text))


def is_inside_a_word(text: str, offset: int) -> bool:
    """Whether cutting the text at this offset would part two letters of a word, or a letter from its mark."""
    return 0 < offset < len(text) and bool(_INSIDE_A_WORD.match(text, offset))
