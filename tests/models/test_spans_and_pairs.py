import re
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch

import probesweep
from probesweep import ProbesweepError
from probesweep.models import embedding
from probesweep.models.embedding import embed, embed_windows
from probesweep.models.loading import from_objects
from probesweep.tasks.rows import Examples
from support import subwords, tiny

TEXTS = [
    "the cat sees a dog",
    "the cat sees the cats playing",
    "Étée\u0301 the 😀 cat 猫猫 dog",
    "a  dog   sees ﬁne cats",
    "👩‍🔬 a",
    "a",
]
MODELS = {
    "gpt2": "gpt_neox",
    "roberta": "roberta",
    "wordpiece": "bert",
    "sentencepiece": "t5",
    "bytes without offsets": "bert",
    "wordpiece without offsets": "bert",
}
POOL = {"mean": lambda s: s.mean(1), "first": lambda s: s[:, 0], "cls": lambda s: s[:, 0], "last": lambda s: s[:, -1]}
TURN = "[CLS]the cat {{ strftime_now('%Y') }}\n{{ messages[0].content | trim }}[SEP]"


def states_alone(loaded, ids, **more):
    with torch.no_grad():
        inputs = {name: torch.tensor([value]) for name, value in {"input_ids": ids, **more}.items()}
        return torch.cat(loaded.model(**inputs, output_hidden_states=True).hidden_states).numpy()


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-4 * np.abs(expected).max())


def bare(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False)


def words(texts):
    return [(row, *match.span()) for row, text in enumerate(texts) for match in re.finditer(r"\S+", text)]


def positions_by_counting(tokenizer, text, start, end):
    """A word's positions, without offsets: after the tokens of the earlier words, less those that are only a space."""
    ids = tokenizer.encode(text)
    lead = ids.index(bare(tokenizer, text)[0])
    positions = range(lead + len(bare(tokenizer, text[:start].rstrip())), lead + len(bare(tokenizer, text[:end])))
    spaces = {"Ġ", " ", "▁"} if start else set()
    return [position for position in positions if tokenizer.convert_ids_to_tokens(ids[position]) not in spaces]


def with_turn(template=TURN, **options):
    tokenizer = deepcopy(subwords.tokenizer("gpt2"))
    tokenizer.add_special_tokens({"bos_token": "[CLS]"})
    tokenizer.add_bos_token, tokenizer.chat_template = True, template
    return from_objects(subwords.model("gpt_neox"), tokenizer, chat_template=True, **options)


@pytest.fixture(params=MODELS)
def loaded(request, tmp_path):
    kind = request.param
    slow = kind == "wordpiece without offsets"
    tokenizer = subwords.wordpiece_without_offsets(tmp_path) if slow else subwords.tokenizer(kind)
    assert tokenizer.is_fast == ("without" not in kind)
    return from_objects(subwords.model(MODELS[kind]), tokenizer)


def test_each_pooling_of_a_word_equals_that_of_its_sentence_alone(loaded):
    spans, tokenizer = words(TEXTS), loaded.tokenizer
    alone = [states_alone(loaded, tokenizer.encode(text)) for text in TEXTS]
    states = [alone[row][:, positions_by_counting(tokenizer, TEXTS[row], start, end)] for row, start, end in spans]
    marks = [not start and tokenizer.tokenize(TEXTS[row])[0] == "▁" for row, start, _ in spans]
    for pooling, pool in POOL.items():
        result = embed(loaded, Examples(TEXTS, spans=spans), pooling, threads=2, batch_tokens=100)
        assert result.lost == []
        # At the start of a text, a lone space mark is a token of the word, but not its first.
        own = [
            state[:, skipped * (pooling in ("first", "cls")) :] for state, skipped in zip(states, marks, strict=True)
        ]
        assert_close(result.vectors, np.stack([pool(state) for state in own], axis=1))


def test_a_token_across_a_spans_edge_counts_and_a_space_at_its_edge_does_not(loaded):
    text = "a cats dog"
    found = embed(loaded, Examples([text], spans=[(0, 2, 6), (0, 1, 7), (0, 2, 5), (0, 3, 5), (0, 5, 6)]), "mean")
    word, *others = found.vectors.swapaxes(0, 1)
    same = [np.allclose(word, other, atol=1e-5) for other in others]
    # "cats" is one token, except as bytes.
    assert same == [True, *[len(bare(loaded.tokenizer, text)) == 3] * 3]


def test_a_span_without_all_its_tokens_is_lost_and_takes_no_others(loaded):
    texts = ["the  dog", "", "a cat playing dog"]
    spans = [(0, 0, 3), (0, 3, 5), (0, 6, 6), (0, 5, 9), (0, -1, 3), (1, 0, 1), (2, 2, 5), (2, 6, 13), (2, 14, 17)]
    # The cut falls before the last token of "playing".
    short = from_objects(loaded.model, loaded.tokenizer, max_length=len(loaded.tokenizer.encode("a cat playing")) - 1)
    result = embed(short, Examples(texts, spans=spans), "first")
    assert result.lost == [1, 2, 3, 4, 5, 7, 8]
    assert np.isnan(result.vectors[:, result.lost]).all()
    cut = short.tokenizer.encode(texts[2], truncation=True, max_length=short.context)
    position = positions_by_counting(short.tokenizer, texts[2], 2, 5)[0]
    assert_close(result.vectors[:, 6], states_alone(short, cut)[:, position])
    assert embed(short, Examples(texts, spans=spans[1:3]), "mean").lost == [0, 1]


def test_windows_join_up_to_the_whole(monkeypatch):
    loaded = subwords.loaded("bert", "wordpiece", max_length=7)
    examples = Examples(TEXTS, spans=words(TEXTS))
    whole, texts = embed(loaded, examples, "mean"), embed(loaded, TEXTS, "mean")
    monkeypatch.setattr(embedding, "WINDOW", 4)
    windows = list(embed_windows(loaded, examples, "mean"))
    assert [window.vectors.shape[1] for window in windows] == [4] * 6 + [1]
    assert [index for window in windows for index in window.lost] == whole.lost != []
    assert (
        sum(window.truncated for window in windows)
        == whole.truncated
        == sum(len(loaded.tokenizer.encode(t)) > 7 for t in TEXTS)
    )
    np.testing.assert_allclose(np.concatenate([window.vectors for window in windows], 1), whole.vectors, atol=1e-5)
    assert_close(embed(loaded, TEXTS, "mean").vectors, texts.vectors)


@pytest.mark.parametrize("kind", ["wordpiece", "roberta", "sentencepiece", "bytes without offsets"])
@pytest.mark.parametrize("max_length", [None, 12])
def test_a_pair_is_read_as_the_tokenizer_encodes_it(kind, max_length):
    loaded = subwords.loaded("t5" if "offsets" in kind else MODELS[kind], kind, max_length=max_length)
    firsts, seconds = ["a", "a " * 20 + "dog", "a"], ["a", "a", "the cats" + " a" * 20]
    if loaded.tokenizer.is_fast:
        firsts, seconds = [*firsts, "a " * 9, "a " * 12], [*seconds, "cat " * 10, "cat " * 10]
    options = {"truncation": bool(max_length), "max_length": max_length, "return_attention_mask": False}
    encoded = [loaded.tokenizer(first, second, **options) for first, second in zip(firsts, seconds, strict=True)]
    assert ("token_type_ids" in encoded[0]) == (kind == "wordpiece")
    states = [states_alone(loaded, pair.pop("input_ids"), **pair) for pair in encoded]
    result = embed(loaded, Examples(firsts, seconds), "mean")
    assert result.truncated == (len(firsts) - 1 if max_length else 0)
    assert_close(result.vectors, np.stack([state.mean(1) for state in states], 1))
    # The second sentence has the same offsets, and must not count.
    span = embed(loaded, Examples(firsts, seconds, [(0, 0, 1)]), "mean").vectors
    assert_close(span[:, 0], states[0][:, int(kind in ("wordpiece", "roberta"))])


@pytest.mark.parametrize(("max_length", "read"), [(None, " the cat sees\n a dog play"), (5, " the cat\n a dog")])
def test_without_a_pair_form_a_line_break_parts_the_two(max_length, read):
    loaded = subwords.loaded("gpt_neox", "gpt2", max_length=max_length)
    found = embed(loaded, Examples([" the cat sees"], [" a dog play"]), "mean").vectors
    assert_close(found[:, 0], states_alone(loaded, loaded.tokenizer.encode(read)).mean(1))


def test_where_a_line_break_is_only_a_space_the_end_token_parts_them(tmp_path):
    from transformers import AutoTokenizer

    tiny.save_tokenizer(tmp_path)
    loaded = from_objects(subwords.model("gpt_neox"), AutoTokenizer.from_pretrained(tmp_path, eos_token="[SEP]"))
    found = embed(loaded, Examples(["the cat"], ["sees"]), "mean").vectors
    assert_close(found[:, 0], states_alone(loaded, loaded.tokenizer.encode("the cat [SEP] sees")).mean(1))


def test_a_chat_turn_is_pooled_over_the_texts_own_tokens():
    loaded = with_turn()
    # The template holds the same words, trims the text, writes the start token and asks for the date.
    before, own = bare(loaded.tokenizer, "[CLS]the cat 2025\n"), bare(loaded.tokenizer, "the cat")
    states = states_alone(loaded, before + own)[:, len(before) :]
    for pooling in ("mean", "last"):
        assert_close(embed(loaded, ["  the cat "], pooling).vectors[:, 0], POOL[pooling](states))
    spans = embed(loaded, Examples(["  the cat "], spans=[(0, 0, 1), (0, 0, 5), (0, 6, 10)]), "mean")
    assert spans.lost == [0]
    assert_close(spans.vectors[:, 1:], np.stack([states[:, :-1].mean(1), states[:, -1]], 1))
    pair = states_alone(loaded, before + own + bare(loaded.tokenizer, "\na"))[:, len(before) :]
    assert_close(embed(loaded, Examples(["the cat"], ["a"]), "mean").vectors[:, 0], np.delete(pair, -2, 1).mean(1))
    cut = embed(with_turn(max_length=len(before + own) + 1), ["the cat sees a dog"], "mean")
    assert cut.truncated == 1
    assert_close(cut.vectors[:, 0], states.mean(1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 6}, "no room for a text"),
        ({"template": "{{ messages[0].content | upper }}"}, "rewrites the text"),
        ({"template": "{{ raise_exception('A system turn must come first') }}"}, "system turn must come first"),
    ],
)
def test_a_chat_template_that_hides_the_text_is_refused(options, message):
    with pytest.raises(ProbesweepError, match=message):
        embed(with_turn(**options), ["the cat"], "mean")


@pytest.fixture
def objects():
    return {"model": subwords.model("bert"), "tokenizer": subwords.tokenizer("wordpiece"), "texts": TEXTS[:2]}


def test_the_public_function_takes_a_loaded_model_layers_and_pairs(objects, tmp_path):
    objects["model"].save_pretrained(tmp_path)
    objects["tokenizer"].save_pretrained(tmp_path)
    saved = probesweep.embed(tmp_path, pd.Series(TEXTS[:2], index=[5, 0]))
    np.testing.assert_array_equal(probesweep.embed(**objects), saved)
    for layers, rows in ((["last", 0], [3, 0]), (np.arange(1, 3), [1, 2]), (-1, [3]), (2, [2])):
        np.testing.assert_array_equal(probesweep.embed(**objects, layers=layers), saved[rows])
    expected = embed(subwords.loaded("bert", "wordpiece"), Examples(TEXTS[:2], TEXTS[2:4]), "mean").vectors
    np.testing.assert_array_equal(probesweep.embed(**objects, text_pairs=TEXTS[2:4]), expected)


def test_the_public_function_gives_a_vector_for_each_span_and_names_the_lost(objects):
    with pytest.warns(UserWarning, match=r"1 spans have no token .* \(3, 4\) of text 0\."):
        found = probesweep.embed(**objects, spans=[[(4, 7), (3, 4)], [(0, 3)]])
    loaded = subwords.loaded("bert", "wordpiece")
    first, second = (states_alone(loaded, loaded.tokenizer.encode(text)) for text in TEXTS[:2])
    assert_close(found[:, [0, 2]], np.stack([first[:, 2], second[:, 1]], 1))
    assert np.isnan(found[:, 1]).all()
    assert_close(probesweep.embed(**objects, spans=np.array([(4, 7), (0, 3)])), found[:, [0, 2]])
    assert_close(probesweep.embed(**objects, spans=[[], [(0, 3)]]), found[:, [2]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"texts": ["a", float("nan")]}, "Item 1 of `texts`"),
        ({"texts": "a cat"}, "`texts` must be a list"),
        ({"texts": pd.DataFrame({"text": TEXTS})}, "`texts` must be a list"),
        ({"texts": None}, "`texts` must be a list"),
        ({"dtype": "fp16"}, "`dtype` must be"),
        ({"dtype": "bfloat16"}, "already loaded"),
        ({"model": 7}, "`model` is a Hub id"),
        ({"model": "org/name"}, "goes with a loaded model"),
        ({"tokenizer": None}, "pass `tokenizer=`"),
        ({"text_pairs": ["a"]}, "one item for each of the 2 texts"),
        ({"spans": [[(0, 3)]]}, "one item for each of the 2 texts"),
        ({"spans": [[(0, 3)], ["cat"]]}, "Item 1 of `spans`"),
        ({"spans": [[(0, 3)], [(0.0, 3.0)]]}, "Item 1 of `spans`"),
        ({"spans": (0, 3)}, "Item 0 of `spans`"),
        ({"spans": [[(0, 99)], []]}, "outside text 0"),
        ({"spans": [[], []]}, "holds no span"),
        ({"layers": [4]}, "from 0 to 3"),
        ({"layers": []}, "from 0 to 3"),
        ({"layers": "top"}, "from 0 to 3"),
        ({"max_length": 0}, "`max_length` must be"),
        ({"chat_template": "{{ messages }}"}, "`chat_template` must be True or False"),
        ({"chat_template": True}, "no chat template"),
    ],
)
def test_the_public_function_refuses_bad_input(change, message, objects):
    with pytest.raises(ProbesweepError, match=message):
        probesweep.embed(**objects | change)


def test_the_words_in_a_spans_gaps_are_not_pooled():
    loaded, texts = subwords.loaded("bert", "wordpiece"), ["the cat sees a dog"]
    words = embed(loaded, Examples(texts, spans=[(0, 4, 7), (0, 15, 18), (0, 0, 7)]), "mean").vectors
    parted = embed(loaded, Examples(texts, spans=[(0, 0, 7), (0, 4, 18)], gaps=[(1, 7, 15)]), "mean").vectors
    np.testing.assert_allclose(parted[:, 0], words[:, 2], atol=1e-5)
    np.testing.assert_allclose(parted[:, 1], words[:, :2].mean(axis=1), atol=1e-5)
