"""Bytes to text."""

import codecs
import re
from itertools import islice

from probesweep.tasks.files.source import Source, shown
from probesweep.tasks.files.table import unix_line_ends

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_WESTERN = ("cp1252", "mac_roman", "cp850", "cp437")
_OTHERS = ("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "cp852", "cp866")
_EAST_ASIAN = ("cp932", "gbk", "cp949", "cp950")
_SAVE_AS_UTF8 = "save the file as UTF-8 (in Excel: CSV UTF-8)"

_LETTER = "A-Za-zÀ-ÖØ-öø-ÿŒœŠšŽž"
_PUNCTUATION = "\u00a0\u2018\u2019\u201a“”„«»\u2013—…•·¡¿€£¥¢§©®™°±\u00d7÷¼½¾²³ªºµ\u00b4"
# What Western text does not contain, and text read in the wrong code page soon does.
_GARBLED = re.compile(
    "|".join(
        [
            f"[^\x00-\x7f{_LETTER}{_PUNCTUATION}]",
            f"[{_LETTER}][\u201a„¡¿£¥¢§©±÷¼½¾•]",
            f"[{_LETTER}][\u2018“”«»®™°²³ªº€][{_LETTER}]",
            f"[£¥¢§©®™±÷²³ªº°][{_LETTER}]{{2}}",
            "[a-zß-öø-ÿ][À-ÖØ-ÞŒŠŽ]",
            "[À-ÖØ-Þ][A-Z][a-z]|^[ÒÔÕËÈÌŠŽ]|[a-z][šž]",
            "[À-ÿ]{4}|[ûù][aeio]|ç[b-df-hj-np-tv-z]",
            # The Mac's ñ seen through Windows-1252, and Windows' punctuation seen through Mac Roman.
            "[aeiou]\u2013[aeiou]",
            "(nít|í(ll|re|ve|m|d)|[îñ])$|^[ñóÖ]$",
            # Czech, Turkish, Hungarian and Romanian letters, seen through Windows-1252.
            "[ðþýÐÞÝ]|ì[a-z]|õ(?!e)|ã(?![oes]|\\b)",
        ]
    )
)
_GARBLED_SHARE = 0.1


def decode(source: Source, data: bytes) -> str:
    """The text, with Unix line ends and without a byte-order mark or DOS's end-of-file mark."""
    encoding = _encoding(source, data)
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        readable = data[: getattr(error, "start", 0)]
        raise source.error(
            f"this is not valid {encoding}. Retype the line, name the right `encoding`, or {_SAVE_AS_UTF8}.",
            _last_line(readable.decode(encoding, "ignore") if readable else ""),
        ) from None
    if "\0" in text:
        raise source.error(
            f"this is not text: it holds a zero byte. Name the right `encoding`, or {_SAVE_AS_UTF8}.",
            _last_line(text[: text.index("\0")]),
        )
    return unix_line_ends(text).lstrip("\ufeff").removesuffix("\x1a")


def _last_line(text: str) -> str:
    breaks = unix_line_ends(text).count("\n")
    return f"line {breaks + 1}"


def _encoding(source: Source, data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    if named := source.spec.encoding:
        if not codecs.lookup(named).name.startswith("utf") and not data.isascii() and _is_utf8(data):
            source.warn(f"it looks like UTF-8, but is read as {named}. If it is UTF-8, remove `encoding`.")
        return named
    head = data[:4096]
    if head.count(0) > len(head) / 20:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    return "utf-8" if b"\0" in data or _is_utf8(data) else _code_page(source, data)


def _is_utf8(data: bytes) -> bool:
    """True also of damaged UTF-8, which no code page would read rightly."""
    text = data.decode("utf-8", "ignore")
    invalid_bytes = len(data) - len(text.encode())
    valid_characters = len(text) - len(text.encode("ascii", "ignore"))
    return valid_characters >= invalid_bytes


def _code_page(source: Source, data: bytes) -> str:
    """The Western code page in which the words read naturally. A file does not record it, hence a warning."""
    foreign = (match for match in re.finditer(rb"[A-Za-z\x80-\xff]+", data) if not match[0].isascii())
    matches = list(islice(foreign, 5_000))
    words = list(dict.fromkeys(match[0] for match in matches))
    place = _last_line(data[: matches[0].start()].decode("ascii"))
    readings = {page: tuple(word.decode(page, "replace") for word in words) for page in _WESTERN}
    garbled = {page: sum(bool(_GARBLED.search(word)) for word in readings[page]) for page in _WESTERN}
    natural = [page for page in _WESTERN if garbled[page] <= _GARBLED_SHARE * len(words)]
    if "cp850" in natural:
        # It has letters where 437 has symbols, so it reads naturally even when it is wrong.
        natural.append("cp437")
    # Windows-1252 is so much the commonest that it wins whenever it reads naturally.
    if "cp1252" in natural or len({readings[page] for page in natural}) == 1:
        best = natural[0]
        source.warn(
            f"it is not UTF-8, and is read as {best}, which gives {shown(' '.join(readings[best][:5]))}. "
            f"If that is right, add `encoding: {best}`. If not, name the right one or {_SAVE_AS_UTF8}.",
            place,
        )
        return best
    raise source.error(
        f"it is not UTF-8, and its encoding is unclear. Either {_SAVE_AS_UTF8}, "
        f"or set `encoding` to the one that reads rightly: {_previews(data, words)}.",
        place,
    )


def _previews(data: bytes, words: list[bytes]) -> str:
    excerpt = b" ".join(words[:3])[:24]
    previews = []
    for page in (*_WESTERN, *_OTHERS, *_EAST_ASIAN):
        if "\ufffd" not in data[:100_000].decode(page, "replace")[:-1]:
            previews.append(f"{page} gives {shown(excerpt.decode(page, 'ignore'))}")
    return ", ".join(previews)
