"""The demo's synthetic grammar: training text, minimal pairs that are held out from it, and an interchange task."""

import hashlib
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from string import Template

import yaml

from probesweep.assets import RESOURCES
from probesweep.errors import ProbesweepError, suggestion
from probesweep.tasks.rows import Swap

GRAMMAR_FILE = RESOURCES / "grammar.yaml"
START_SYMBOL = "Sentence"
HELD_OUT_ONE_IN = 4
MAX_PAIRS = 10_000
# After this many draws in a row without a new pair, a task is taken to have no more.
MAX_FAILED_DRAWS = 200
# The interchange task is not in the grammar file, whose hash is part of the fingerprint of every model trained on it.
SWAP_TASK = "gender"
SWAP_REGIONS = ("Opening The", "Noun.singular.male", "Preposition The", "Noun.singular.female", "Transitive")

Symbols = tuple[str, ...]


@dataclass(frozen=True)
class _Grammar:
    """A context-free grammar: the grammar file, with each feature variable replaced by each of its values."""

    expansions: dict[str, list[Symbols]]
    tasks: dict[str, list[Symbols]]


def task_names() -> list[str]:
    return list(_grammar().tasks)


def minimal_pairs(task: str, count: int) -> list[tuple[str, str]]:
    """Distinct (good, bad) sentences. Asking for more pairs keeps the earlier ones."""
    templates = _grammar().tasks.get(task)
    if templates is None:
        raise ProbesweepError(f"The grammar has no task '{task}'. {suggestion(task, [*task_names(), SWAP_TASK])}")
    if count > MAX_PAIRS:
        raise _too_many_pairs(task, count, MAX_PAIRS)
    generator = random.Random(int.from_bytes(hashlib.sha256(task.encode()).digest()))
    pairs: dict[str, str] = {}
    failed_draws = 0
    while len(pairs) < count:
        good, bad = _draw_pair(_choose(templates, generator), generator)
        if _is_held_out(good) and _as_sentence(good) not in pairs:
            pairs[_as_sentence(good)] = _as_sentence(bad)
            failed_draws = 0
        else:
            failed_draws += 1
        if failed_draws > MAX_FAILED_DRAWS:
            raise _too_many_pairs(task, count, len(pairs))
    return list(pairs.items())


def gender_swaps(count: int) -> tuple[list[Swap], list[str]]:
    """Rows such as "The boy near the girl blamed" (himself), each followed by its mirror image, and their types.

    The source exchanges the two nouns. So both sentences hold the same words, and only the subject gives the type.
    """
    if count > MAX_PAIRS:
        raise _too_many_pairs(SWAP_TASK, count, MAX_PAIRS)
    generator = random.Random(0)
    pairs: dict[str, tuple[list[str], list[str]]] = {}
    while len(pairs) < count:
        male = []
        for region in SWAP_REGIONS:
            male.append("".join(f" {word}" for symbol in region.split() for word in _expand(symbol, generator)))
        male[0] = male[0].strip().capitalize()
        opening, subject, preposition, other, verb = male
        pairs["".join(male)] = male, [opening, other, preposition, subject, verb]
    swaps = []
    for male, female in pairs.values():
        swaps.append(Swap(base=male, source=female, base_next=" himself", source_next=" herself"))
        swaps.append(Swap(base=female, source=male, base_next=" herself", source_next=" himself"))
    return swaps, ["male", "female"] * count


def training_sentences(seed: int) -> Iterator[str]:
    """An endless stream of grammatical sentences, none of which can be in a task."""
    generator = random.Random(seed)
    while True:
        words = _expand(START_SYMBOL, generator)
        if not _is_held_out(words):
            yield _as_sentence(words)


def vocabulary() -> list[str]:
    """Every word in lower case, and the full stop."""
    expansions = _grammar().expansions
    symbols = {symbol for options in expansions.values() for option in options for symbol in option}
    return [".", *sorted(symbols - expansions.keys())]


def _too_many_pairs(task: str, count: int, most: int) -> ProbesweepError:
    return ProbesweepError(f"The grammar's task '{task}' cannot give {count} pairs. Set `pairs` to {most} or fewer.")


def _is_held_out(words: list[str]) -> bool:
    # The words are sorted, so that every reordering of a task's sentence is held out too.
    digest = hashlib.sha256(" ".join(sorted(words)).encode()).digest()
    return digest[0] % HELD_OUT_ONE_IN == 0


def _as_sentence(words: list[str]) -> str:
    return " ".join(words).capitalize() + "."


def _draw_pair(template: Symbols, generator: random.Random) -> tuple[list[str], list[str]]:
    """The bad sentence is the good one with the template's two bracketed symbols swapped."""
    good = [_expand(symbol.strip("[]"), generator) for symbol in template]
    first, second = (index for index, symbol in enumerate(template) if symbol.startswith("["))
    bad = good.copy()
    bad[first], bad[second] = good[second], good[first]
    return list(itertools.chain(*good)), list(itertools.chain(*bad))


def _expand(symbol: str, generator: random.Random) -> list[str]:
    if symbol.islower():
        return [symbol]
    parts = _choose(_grammar().expansions[symbol], generator)
    return [word for part in parts for word in _expand(part, generator)]


def _choose(options: list[Symbols], generator: random.Random) -> Symbols:
    # Python guarantees the same results across versions for random(), but not for choice().
    return options[int(generator.random() * len(options))]


@cache
def _grammar() -> _Grammar:
    document = yaml.safe_load(GRAMMAR_FILE.read_text(encoding="utf-8"))
    bindings = list(_bindings(document["features"]))
    return _Grammar(
        expansions=_substitute_features(document["rules"] | document["words"], bindings),
        tasks=_substitute_features(document["tasks"], bindings),
    )


def _bindings(features: dict[str, list[str]]) -> Iterator[dict[str, str]]:
    """Every assignment of values to the two-valued features. `other_FEATURE` gets the opposite value."""
    for orders in itertools.product(*(itertools.permutations(values) for values in features.values())):
        binding: dict[str, str] = {}
        for feature, (value, opposite) in zip(features, orders, strict=True):
            binding |= {feature: value, f"other_{feature}": opposite}
        yield binding


def _substitute_features(rules: dict[str, list[str]], bindings: list[dict[str, str]]) -> dict[str, list[Symbols]]:
    expansions: dict[str, list[Symbols]] = {}
    for (head, bodies), binding in itertools.product(rules.items(), bindings):
        # Repeats are kept: a rule without features must stay as likely as one with several.
        options = expansions.setdefault(Template(head).substitute(binding), [])
        for body in bodies:
            options.append(tuple(Template(body).substitute(binding).split()))
    return expansions
