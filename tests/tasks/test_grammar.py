import hashlib
import itertools
import re
import subprocess
import sys

import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from probesweep.errors import ProbesweepError
from probesweep.tasks import grammar
from probesweep.tasks.grammar import minimal_pairs, task_names, training_sentences, vocabulary

TASKS = ["subject_verb", "reflexive", "transitivity"]

# A judge of grammaticality that shares nothing with the grammar file: it goes by English spelling.
BEFORE_THE_HEAD = re.compile(
    r"(?:(?:perhaps|apparently|of course) )?(?:(?:at|in) \w+ )?(?:the|this|every|these|many) "
    r"(?:(?:young|old|tall|happy|tired|clever) )?"
)
PLURAL_NOUN = re.compile(r".*([^s]s|men)")
FEMALE_NOUN = re.compile(r".*(ess|mother)|girl|woman|queen|sister|aunt|wife|daughter|niece|nun|lady|bride")
FINITE_VERB = re.compile(r"\b(is|was|are|were|(?:smile|sleep|wait|laugh|sing|work)s?)\b")
INTRANSITIVE = re.compile(r"\b(smiled|slept|waited|laughed|arrived|vanished|coughed|fell)\b")
TRANSITIVE = re.compile(r"\b(blamed|praised|admired|injured|defended|introduced|described|amused)\b")


def faults(sentence):
    found = set()
    for clause in re.split(" because | while | although ", sentence.lower().removesuffix(".")):
        head = clause[BEFORE_THE_HEAD.match(clause).end() :].split()[0]
        plural = bool(PLURAL_NOUN.fullmatch(head))
        reflexive = "themselves" if plural else "herself" if FEMALE_NOUN.fullmatch(head) else "himself"
        if any(verb.endswith("s") == plural for verb in FINITE_VERB.findall(clause)):
            found.add("subject_verb")
        if any(word != reflexive for word in re.findall(r"\w+sel(?:f|ves)", clause)):
            found.add("reflexive")
        last_word = clause.split()[-1]
        if TRANSITIVE.fullmatch(last_word) or (INTRANSITIVE.findall(clause) not in ([], [last_word])):
            found.add("transitivity")
    return found


def bag(sentence):
    return tuple(sorted(re.findall(r"\w+|\.", sentence.lower())))


@pytest.fixture(scope="module")
def training_text():
    return list(itertools.islice(training_sentences(seed=0), 20_000))


@pytest.fixture
def four_word_grammar(tmp_path, monkeypatch):
    """So few sentences that chance alone cannot keep training text and task apart."""
    file = tmp_path / "grammar.yaml"
    file.write_text(
        "features: {}\n"
        "rules: {Sentence: [Word Word Word]}\n"
        "words: {Word: [red, green, blue, grey]}\n"
        "tasks: {colours: ['[Word] Word [Word]']}\n"
    )
    monkeypatch.setattr(grammar, "GRAMMAR_FILE", file)
    grammar._grammar.cache_clear()
    yield
    grammar._grammar.cache_clear()


def test_task_names():
    assert task_names() == TASKS


@pytest.mark.parametrize("task", TASKS)
def test_only_the_bad_sentence_has_a_fault_and_it_is_the_tasks_own(task):
    for good, bad in minimal_pairs(task, 500):
        assert faults(good) == set(), good
        assert faults(bad) == {task}, bad


def test_training_text_is_grammatical(training_text):
    assert [sentence for sentence in training_text if faults(sentence)] == []


def test_vocabulary_is_the_words_of_the_training_text(training_text):
    assert sorted({word for sentence in training_text for word in bag(sentence)}) == vocabulary()


@pytest.mark.parametrize("task", TASKS)
def test_no_sentence_is_repeated(task):
    assert len({sentence for pair in minimal_pairs(task, 500) for sentence in pair}) == 1000


@pytest.mark.parametrize("task", TASKS)
def test_bag_of_words_is_at_chance_even_on_its_own_training_rows(task):
    pairs = minimal_pairs(task, 500)
    counts = CountVectorizer(lowercase=False).fit_transform(itertools.chain(*pairs))
    labels = [1, 0] * len(pairs)
    assert LogisticRegression().fit(counts, labels).score(counts, labels) == 0.5
    assert all(bag(good) == bag(bad) for good, bad in pairs)


@pytest.mark.parametrize("task", TASKS)
def test_task_sentences_are_not_trained_on(task, training_text):
    assert {bag(good) for good, _ in minimal_pairs(task, 2000)}.isdisjoint(map(bag, training_text))


@pytest.mark.usefixtures("four_word_grammar")
def test_hold_out_survives_training_text_that_exhausts_the_grammar():
    trained = set(itertools.islice(training_sentences(seed=0), 2000))
    assert len(trained) > 4**3 / 2
    assert trained.isdisjoint(itertools.chain(*minimal_pairs("colours", 5)))


def test_pairs_are_the_same_on_every_python():
    pairs = [minimal_pairs(task, 500) for task in TASKS]
    assert hashlib.sha256(repr(pairs).encode()).hexdigest()[:16] == "e0e2e9669a9318b8"


def test_more_pairs_keep_the_earlier_ones():
    assert minimal_pairs("reflexive", 100)[:30] == minimal_pairs("reflexive", 30)


def test_unknown_task_suggests_the_nearest():
    with pytest.raises(ProbesweepError, match="Did you mean 'reflexive'"):
        minimal_pairs("reflexives", 25)


def test_an_absurd_count_is_refused():
    with pytest.raises(ProbesweepError, match="10000 or fewer"):
        minimal_pairs("reflexive", 10**9)


@pytest.mark.usefixtures("four_word_grammar")
def test_a_used_up_task_names_a_count_that_works():
    with pytest.raises(ProbesweepError, match="cannot give 100 pairs") as refusal:
        minimal_pairs("colours", 100)
    most = int(re.search(r"(\d+) or fewer", str(refusal.value))[1])
    assert len(minimal_pairs("colours", most)) == most > 0


def test_the_snakefile_can_import_it_without_heavy_libraries():
    script = "import sys, probesweep.tasks.grammar; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert {"torch", "numpy", "pandas", "transformers"}.isdisjoint(modules.stdout.split())
