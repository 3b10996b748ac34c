"""Near-duplicates across groups."""

import itertools
import random

from probesweep.tasks.files.text_checks import _candidate_pairs, near_duplicates


def sentences(count, length, seed=0):
    generator = random.Random(seed)
    return [[f"w{generator.randrange(500)}" for _ in range(length)] for _ in range(count)]


def test_texts_that_differ_in_punctuation_or_case_are_found_unless_they_share_a_group():
    bases = [" ".join(words) for words in sentences(150, 3)]
    texts = [text for base in bases for text in (base, f"{base} .", f"{base.upper()}!", f"“{base}” ...")]
    assert near_duplicates(texts, range(600)) == {n: n - n % 4 for n in range(600) if n % 4}
    assert near_duplicates(texts, [n // 4 for n in range(600)]) == {}


def test_minimal_pairs_raise_no_alarm_within_their_group():
    texts = [" ".join([*words, ending]) for words in sentences(100, 25) for ending in ("is", "are")]
    assert near_duplicates(texts, [n // 2 for n in range(200)]) == {}
    assert len(near_duplicates(texts, range(200))) == 100


def test_chinese_is_compared_by_characters_and_symbols_count():
    text = "".join(map(chr, range(0x4E00, 0x4E20)))
    assert near_duplicates([text, text + "了", "ok 😀", "ok 😡", "?", "!"], range(6)) == {1: 0}


def test_it_finds_what_comparing_every_pair_finds():
    generator = random.Random(1)
    lists = sentences(150, 30)
    lists += [["new" if generator.random() < 0.06 else word for word in words] for words in lists]
    pairs = [set(itertools.pairwise(words)) for words in lists]
    expected = {
        (b, a)
        for a, b in itertools.combinations(range(300), 2)
        if len(pairs[a] & pairs[b]) >= 0.8 * len(pairs[a] | pairs[b])
    }
    found = set(near_duplicates([" ".join(words) for words in lists], range(300)).items())
    assert 50 < len(expected) < 120
    assert found <= expected
    assert len(found) >= 0.97 * len(expected)


def test_texts_from_one_template_are_not_all_compared_with_each_other():
    texts = [f"the same long opening words stand before number {n}" for n in range(2000)]
    assert sum(1 for _ in _candidate_pairs(texts)) < 40 * len(texts)
