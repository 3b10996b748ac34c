"""Tokens against generated text in several scripts. The expected answers come from decoding, and not from offsets."""

import copy
import random
import unicodedata
import warnings
from functools import cache

import numpy as np
import pytest
import tokenizers
import transformers

import probesweep
from probesweep.models.embedding import embed
from probesweep.models.likelihood import check_pairs
from probesweep.models.loading import from_objects
from probesweep.models.token_checks import token_warnings
from probesweep.models.tokenizer_loading import load_tokenizer
from probesweep.models.tokens import tokenize_without_template
from probesweep.models.words import word_ends
from probesweep.tasks.rows import Examples
from support import subwords, tiny
from support.saved import with_head

REAL = (
    "EleutherAI/pythia-14m",
    "google-bert/bert-base-uncased",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "albert/albert-base-v2",
)
TOKENIZERS = [
    "wordpiece",
    "sentencepiece",
    *(pytest.param(name, marks=[pytest.mark.hub, pytest.mark.sweep]) for name in REAL),
]
# The syllables that words are made of, and what stands between words.
SCRIPTS = {
    "Latin": (["ca", "t", "do", "g", "ze", "bra", "qu", "ing"], " "),
    "Vietnamese": (["ướ", "ng", "ở", "đ", "ặ", "t", "ồ"], " "),
    "decomposed": ([unicodedata.normalize("NFD", letter) for letter in "éñüåçế"] + ["t", "a"], " "),
    "Greek": (["τρ", "έ", "χει", "βλ", "ά", "φουν"], " "),
    "Hindi": (["कि", "ता", "ब", "लड़", "की", "हैं"], " "),
    "Korean": (["학", "생", "이", "책", "을", "읽"], " "),
    "Chinese": (list("老师医生买看借书报猫"), ""),
    "Thai": (["นัก", "เรียน", "อ่าน", "หนัง", "สือ"], ""),
}


@cache
def loaded(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name) if name in REAL else subwords.tokenizer(name)
    return from_objects(
        with_head("bert", "AutoModelForMaskedLM", vocab_size=len(tokenizer), max_position_embeddings=256), tokenizer
    )


def generated(script, count=30):
    """Texts of four words, with a span for each word."""
    rng = random.Random(script)
    syllables, space = SCRIPTS[script]
    texts, spans = [], []
    for row in range(count):
        words = ["".join(rng.choices(syllables, k=rng.randint(1, 3))) for _ in range(4)]
        texts.append(space.join(words))
        start = 0
        for word in words:
            spans.append((row, start, start + len(word)))
            start += len(word) + len(space)
    return Examples(texts, spans=spans)


def spelling(tokenizer, ids):
    """Without the marks of spaces and continued words."""
    return "".join(tokenizer.decode(ids).replace("##", "").replace("\u2581", "").split())


def normalised(tokenizer, text):
    normalizer = tokenizer.backend_tokenizer.normalizer
    return "".join((normalizer.normalize_str(text) if normalizer else text).split())


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("name", TOKENIZERS)
def test_a_spans_tokens_spell_it_or_are_counted(name, script):
    model, examples = loaded(name), generated(script)
    tokenizer = model.tokenizer
    result = embed(model, examples, "first", layers=[0])
    inputs = tokenize_without_template(model, examples.texts)
    misspelt = 0
    for index, (row, start, end) in enumerate(examples.spans):
        positions = inputs[row].span_positions(start, end)
        ids = [inputs[row].ids[position] for position in positions]
        misspelt += spelling(tokenizer, ids) != normalised(tokenizer, examples.texts[row][start:end])
        # `first` pooling takes the first token that is more than a space.
        first = next(position for position in positions if spelling(tokenizer, [inputs[row].ids[position]]))
        states = model.model.embeddings(
            input_ids=transformers.BatchEncoding({"i": [inputs[row].ids]}, tensor_type="pt").i
        )
        np.testing.assert_allclose(result.vectors[0, index], states[0, first].detach(), atol=1e-4)
    unknown = sum(tokenizer.unk_token_id in ids for ids in tokenizer(examples.texts).input_ids)
    counts = result.checks.counts
    assert (counts["misspelt"], counts["unknown"], counts["skipped"]) == (misspelt, unknown, 0)
    assert (counts["texts"], counts["spans"]) == (30, 120)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("name", TOKENIZERS)
def test_words_follow_the_spaces_and_are_single_tokens_without_them(name, script):
    model, examples = loaded(name), generated(script)
    for text in tokenize_without_template(model, examples.texts):
        ends = word_ends(text)
        starts = [position for position in text.text_positions if position == 0 or ends[position - 1] == position]
        words = [text.ids[start : ends[start]] for start in starts]
        if SCRIPTS[script][1]:
            assert len(words) == 4
            for word, written in zip(words, text.string.split(), strict=True):
                is_unknown = model.tokenizer.unk_token_id in word
                assert is_unknown or spelling(model.tokenizer, word) == normalised(model.tokenizer, written)
            continue
        for word in words:
            # A word ends as soon as its tokens spell whole letters and no mark follows.
            for cut in range(1, len(word)):
                before, after = spelling(model.tokenizer, word[:cut]), spelling(model.tokenizer, word[cut:])
                assert not before or "\ufffd" in before[-1] + after[0] or unicodedata.category(after[0]) == "Mn"


@pytest.mark.parametrize("name", TOKENIZERS)
def test_pairs_that_tokenize_alike_are_counted(name):
    model = loaded(name)
    texts = []
    for script in SCRIPTS:
        texts += generated(script, 10).texts
    texts += ["the café", "the cafe", "A cat", "a cat"]
    ids = model.tokenizer(texts).input_ids
    alike = sum(good == bad for good, bad in zip(ids[::2], ids[1::2], strict=True))
    checks = check_pairs(model, texts, by_words=True)
    assert (checks.counts["alike"], checks.counts["pairs"], checks.counts["unspaced"]) == (alike, 42, 20)
    assert any(f"{alike} of 42 pairs have the same tokens" in w for w in token_warnings(checks.record())) == bool(alike)


def test_a_sentence_without_spaces_is_not_masked_whole():
    # The space mark shares the first letter, so only those two tokens are one word.
    text = tokenize_without_template(loaded("sentencepiece"), ["猫猫猫"])[0]
    assert word_ends(text) == [2, 2, 3, 4, 5]


def test_words_end_at_spaces_under_a_tokenizer_that_does_not_split_there():
    tokenizer = copy.deepcopy(subwords.tokenizer("sentencepiece"))
    tokenizer.backend_tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(split=False)
    text = tokenize_without_template(from_objects(subwords.model("bert"), tokenizer), ["the ox playing"])[0]
    assert tokenizer.convert_ids_to_tokens(text.ids)[:-1] == ["▁the", "▁", "o", "x", "▁play", "ing"]
    assert word_ends(text) == [1, 4, 4, 4, 6, 6, 7]


def test_characters_that_get_no_token_are_reported():
    raw = tokenizers.Tokenizer(tokenizers.models.BPE({letter: n for n, letter in enumerate("abct")}, []))
    raw.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=raw)
    with pytest.warns(UserWarning, match="1 of 2 texts have characters for which the tokenizer gives no token"):
        probesweep.embed(tiny.make_model(), ["a cat", "a cat λ"], tokenizer=tokenizer)


@pytest.mark.parametrize("end", [False, True])
@pytest.mark.parametrize("start", [False, True])
@pytest.mark.parametrize(
    "kind", ["GPTNeoXTokenizer", "GPT2Tokenizer", "Qwen2Tokenizer", "RobertaTokenizer", *TOKENIZERS[2:]]
)
def test_a_tokenizer_that_is_saved_and_loaded_gives_the_same_tokens(kind, start, end, tmp_path):
    if kind in REAL:
        tokenizer = transformers.AutoTokenizer.from_pretrained(kind)
    else:
        vocabulary = ["<s>", "</s>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
        tokenizer = getattr(transformers, kind)(
            dict(map(reversed, enumerate(vocabulary))), [], bos_token="<s>", eos_token="</s>"
        )
    tokenizer.add_bos_token, tokenizer.add_eos_token = start, end and bool(tokenizer.eos_token)
    tokenizer.save_pretrained(tmp_path)
    texts = [text for script in SCRIPTS for text in generated(script, 3).texts]
    with warnings.catch_warnings(action="ignore"):
        again, _ = load_tokenizer(tmp_path, "the test's", remote_code=False)
    assert again(texts).input_ids == tokenizer(texts).input_ids


def test_a_study_reports_and_records_the_checks(project):
    folder = project.folder / "masked"
    with_head("bert", "AutoModelForMaskedLM", vocab_size=400).save_pretrained(folder)
    subwords.tokenizer("wordpiece").save_pretrained(folder)
    lines = [f"{noun} {verb} τρέχει,{noun} {verb} τρέχουν" for noun in tiny.NOUNS for verb in (*tiny.VERBS, "old")]
    (project.folder / "pairs.csv").write_text("\n".join(["good,bad", *lines]), encoding="utf-8")
    task = {"name": "greek", "file": "pairs.csv", "good": "good", "bad": "bad"}
    project.study |= {"models": ["masked"], "tasks": [task], "analyses": ["pair_accuracy"]}
    provenance = project.provenance()
    assert [warning.split(", such as")[0] for warning in provenance["warnings"] if " of task 'greek' h" in warning] == [
        "model 'masked': 60 of 60 texts of task 'greek' hold a token that is unknown to the tokenizer's vocabulary",
        "model 'masked': 30 of 30 pairs of task 'greek' have the same tokens in both sentences, which the model "
        "therefore cannot tell apart",
    ]
    checks = provenance["checkpoints"][0]["input_checks"]
    assert [(entry["result"], entry["tokens"]["counts"]["alike"]) for entry in checks] == [
        ("vectors", 30),
        ("pair_scores", 30),
    ]
