"""The ways in which people and spreadsheets write numbers and truth values."""

import re
from collections.abc import Collection
from decimal import Decimal

# English, then Excel's other languages, then yes and no as they are typed.
_TRUTH_PAIRS = """
    true/false wahr/falsch vrai/faux verdadero/falso vero/falso verdadeiro/falso waar/onwaar sant/falskt
    sand/falsk sann/usann tosi/epätosi prawda/fałsz pravda/nepravda igaz/hamis doğru/yanliş adevărat/fals
    истина/ложь істина/хибність αληθες/ψευδες cert/fals egia/gezurra
    yes/no ja/nein ja/nee ja/nej ja/nei oui/non sí/no sì/no si/no sim/não tak/nie да/нет
"""
_TRUTH = {
    word.casefold(): value for pair in _TRUTH_PAIRS.split() for word, value in zip(pair.split("/"), (1, 0), strict=True)
}
# Full-width characters, the minus sign, and the Turkish dotless i, whose capital is I.
_PLAIN_FORMS = {0xFEE0 + code: code for code in range(0x21, 0x7F)} | {0x2212: ord("-"), 0x131: ord("i")}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,3})?", re.ASCII)


def fold(value: str) -> str:
    """Without differences of case and spacing."""
    return " ".join(value.translate(_PLAIN_FORMS).casefold().split())


def as_number(folded: str) -> Decimal | None:
    return Decimal(folded.replace(",", ".")) if _NUMBER.fullmatch(folded) else None


def as_truth(folded: str) -> int | None:
    number = as_number(folded)
    return int(number) if number is not None and number in (0, 1) else _TRUTH.get(folded)


def truth_values(labels: Collection[str]) -> dict[str, int] | None:
    """0 or 1 for each folded label, if every one of them is a truth value."""
    # A lone letter is too weak a sign: in t, f and n, the n is no second way to write false.
    letters = next((p for p in ({"y": 1, "n": 0}, {"t": 1, "f": 0}) if all(k in labels for k in p)), {})
    values = {label: letters.get(label, as_truth(label)) for label in labels}
    known = {label: value for label, value in values.items() if value is not None}
    return known if len(known) == len(labels) else None
