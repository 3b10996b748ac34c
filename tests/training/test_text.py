"""Paragraphs, sentences, the held-out sample, the tokenizer and the stored corpus."""

from itertools import chain, pairwise

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from probesweep import ProbesweepError
from probesweep.training import text as text_module
from probesweep.training.corpus import MAX_SENTENCES, Paragraphs, adjacent_pairs, passages, write_corpus
from probesweep.training.text import paragraph_hash, sentence_starts
from probesweep.training.tokenization import InputTemplate, train_tokenizer
from support.texts import paragraphs, save_text, text_of


@pytest.mark.parametrize(
    "sentences",
    [
        ["It rains. ", "Does it? ", "Yes!"],
        ['"Go away!" said the dog. ', '"No." ', "He stayed."],
        ["Mr. Smith met J. Doe at 3.5 miles. ", "So did I. ", "Then we left."],
        ["Use tools, e.g. a saw."],
        ["the cat sat . ", "the dog left ."],
        ["猫がいる。", "犬もいる。"],
        ["بلی سو رہی ہے\u06d4 ", "کتا چلا گیا\u06d4"],
        ["ድመቷ ተኛች። ", "ውሻው ሄደ።"],
        ["Կատուն քնած է\u0589 ", "Շունը գնաց\u0589"],
        ["ကြောင်အိပ်နေသည်။ ", "ခွေးသွားပြီ။"],
        ["円周率は\uff13\uff0e\uff11です\uff0e", "行く。"],
        ["བྱི་ལ་འདུག། ", "ཁྱི་འདུག།"],
        ["No stop at all"],
    ],
)
def test_sentences(sentences):
    paragraph = "".join(sentences)
    assert [paragraph[a:b] for a, b in pairwise([*sentence_starts(paragraph), None])] == sentences


def test_line_ends_blank_lines_and_a_byte_order_mark_are_no_text(tmp_path):
    (path := tmp_path / "t").write_bytes(b"\xef\xbb\xbfone\r\n\r\n  two \rthree\nfour")
    assert list(text_of(path).files[0].paragraphs()) == ["one", "two", "three", "four"]


def test_no_copy_of_a_held_out_paragraph_is_trained_on(tmp_path):
    lines = [f"Line number {n}." for n in range(1000)]
    text = text_of(save_text(tmp_path / "a", lines), save_text(tmp_path / "b", [f" {x.upper()}" for x in lines]))
    held_out, training = {x.lower() for x in text.held_out.values()}, [x.lower() for x in text.training()]
    assert 70 < len(held_out) < 130
    assert not held_out & set(training)
    assert len(training) == 2 * (len(lines) - len(held_out))


def test_a_large_text_holds_out_a_bounded_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(text_module, "MAX_HELD_OUT", 7)
    lines = [f"Line number {n}." for n in range(1000)]
    assert list(text_of(save_text(tmp_path / "a", lines)).held_out.values()) == sorted(lines, key=paragraph_hash)[:7]


def test_an_edited_text_is_not_read_as_the_planned_one(tmp_path):
    text = text_of(path := save_text(tmp_path / "a"))
    assert text.held_out
    save_text(path, paragraphs(seed=1))
    with pytest.raises(ProbesweepError, match="changed after this run was launched"):
        train_tokenizer(text.training(), 300)


def test_the_tokenizer_is_the_same_each_time_and_knows_every_character(tokenizer):
    assert len({train_tokenizer(paragraphs(), 300).backend_tokenizer.to_str() for _ in range(4)}) == 1
    assert tokenizer("The cat.").input_ids == tokenizer("the cat .").input_ids
    assert tokenizer.decode(tokenizer("žena 猫").input_ids, skip_special_tokens=True).split() == ["žena", "猫"]


def test_a_tokenizer_keeps_the_joiners_that_its_text_spells_with():
    word = "می\u200cروم"
    tokenizer = train_tokenizer([*paragraphs(), word], 300, keep_joiners=True)
    assert tokenizer.decode(tokenizer(word + "\u00ad\x07").input_ids, skip_special_tokens=True).strip() == word


def test_a_line_above_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text_module, "LONGEST_TEXT", 100)
    with pytest.raises(ProbesweepError, match=r"Line 2 of .* longer than the limit of 100 bytes"):
        list(text_of(save_text(tmp_path / "a", ["short", "long " * 30])).training())


def _like_roberta(template):
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["?", "<s>", "</s>", "a", "b"])}, "?"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    if template:
        backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    return PreTrainedTokenizerFast(tokenizer_object=backend)


@pytest.mark.parametrize("texts", [["a b a"], ["b b", "a b a"]])
def test_a_template_lays_out_inputs_as_the_tokenizer_does(tokenizer, texts):
    for own in (tokenizer, _like_roberta(True), _like_roberta(False)):
        expected = own(*texts, return_special_tokens_mask=True)
        row = InputTemplate(own, len(texts)).fill(*own(texts, add_special_tokens=False).input_ids)
        assert (row.ids, row.special) == (expected.input_ids, expected.special_tokens_mask)
        assert row.types == expected.get("token_type_ids", [0] * len(row.ids))


def test_the_corpus_holds_each_sentence_of_each_paragraph(corpus, tokenizer):
    text = text_of(corpus / "text.txt")
    for part, lines in (("training", text.training()), ("held_out", text.held_out.values())):
        sentences = [[f"{sentence}." for sentence in line.split(".")[:-1]] for line in lines]
        stored = Paragraphs(corpus / part)
        expected = [tokenizer(paragraph, add_special_tokens=False).input_ids for paragraph in sentences]
        assert [stored[n] for n in range(len(stored))] == expected


def test_a_special_token_in_the_text_is_text_and_a_huge_line_is_divided(corpus, tmp_path):
    lines = [f"Line {n} has [MASK] and [SEP]. " * (MAX_SENTENCES + 1) for n in range(8)]
    write_corpus(
        text_of(save_text(tmp_path / "t", lines)), tokenizer := AutoTokenizer.from_pretrained(corpus), tmp_path
    )
    stored = Paragraphs(tmp_path / "training")
    assert not np.isin(stored.tokens, tokenizer.all_special_ids).any()
    assert [len(stored[n]) for n in range(len(stored))] == [MAX_SENTENCES, 1] * 3


def test_a_paragraph_is_drawn_for_a_false_pair_as_often_as_it_has_true_ones(corpus, tmp_path):
    lines = [f"Line {n}." + " More." * (n % 3) for n in range(30)]
    write_corpus(text_of(save_text(tmp_path / "t", lines)), AutoTokenizer.from_pretrained(corpus), tmp_path)
    stored, rng = Paragraphs(tmp_path / "training"), np.random.default_rng(0)
    pairs = np.array([len(stored[n]) - 1 for n in range(len(stored))])
    drawn = np.bincount([stored.draw_with_adjacent_sentences(rng) for _ in range(5000)], minlength=len(stored))
    assert drawn / 5000 == pytest.approx(pairs / pairs.sum(), rel=0.25)


def test_passages_keep_every_token_and_cut_only_what_cannot_fit():
    sentences = [[1, 2], [3], [4, 5, 6], [7, 8, 9, 10, 11, 12], [13]]
    assert passages(sentences, 4) == [[1, 2, 3], [4, 5, 6], [7, 8, 9, 10], [11, 12, 13]]
    for seed in range(10):
        pairs = adjacent_pairs(sentences, 4, np.random.default_rng(seed))
        assert [*pairs[0][0], *chain(*(second for _, second in pairs))] == list(range(1, 14))
    assert adjacent_pairs([[1, 2, 3]], 2, np.random.default_rng(0)) == []
