"""The tokens are the saved tokenizer's, and the same each time, or the user is told."""

import json

import pytest
import sentencepiece
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import probesweep
from probesweep import ProbesweepError
from probesweep.models.files import require_vocabulary
from support import subwords, tiny
from support.saved import TEXTS, assert_vectors_of, edit_json, with_head

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def own_tokenizer(folder, dropout=None):
    """Saves it, and returns its tokens for the texts without dropout."""
    raw = Tokenizer(models.BPE())
    raw.pre_tokenizer = pre_tokenizers.Metaspace()
    raw.train_from_iterator(TEXTS, trainers.BpeTrainer(special_tokens=["<s>", "</s>"], show_progress=False))
    tokens = [raw.encode(text).ids for text in TEXTS]
    raw.model.dropout = dropout
    # Settings left over from training must not reach the texts.
    raw.enable_truncation(3)
    raw.enable_padding(length=20)
    transformers.PreTrainedTokenizerFast(tokenizer_object=raw).save_pretrained(folder)
    edit_json(folder / "tokenizer_config.json", model_max_length=32)
    return tokens


@pytest.mark.parametrize(("kind", "named"), [("qwen2", None), ("gpt2", "GPT2Tokenizer"), ("llama", "LlamaTokenizer")])
def test_the_saved_definition_outranks_the_class_of_the_models_family(kind, named, tmp_path, recwarn):
    model, tokens = with_head(kind, vocab_size=99, num_key_value_heads=2), own_tokenizer(tmp_path)
    model.save_pretrained(tmp_path)
    if named:
        edit_json(tmp_path / "tokenizer_config.json", tokenizer_class=named)
    assert_vectors_of(model, probesweep.embed(tmp_path, TEXTS), tokens)
    if kind != "llama":
        assert "gives other tokens than its tokenizer.json. The file is used" in str(recwarn.pop(UserWarning).message)


def test_bpe_dropout_is_turned_off(tmp_path):
    model, tokens = with_head(vocab_size=99), own_tokenizer(tmp_path, dropout=0.5)
    model.save_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="BPE dropout, which is turned off"):
        assert_vectors_of(model, probesweep.embed(tmp_path, TEXTS * 10), tokens * 10)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="BPE dropout"):
        assert_vectors_of(model, probesweep.embed(model, TEXTS, tokenizer=tokenizer), tokens)
    assert tokenizer.backend_tokenizer.model.dropout == 0.5


def test_two_files_that_disagree_on_lower_case_are_named(tmp_path):
    subwords.model("bert").save_pretrained(tmp_path)
    subwords.tokenizer("wordpiece").save_pretrained(tmp_path)
    edit_json(tmp_path / "tokenizer_config.json", do_lower_case=False)
    with pytest.warns(UserWarning, match="disagree on `do_lower_case`"):
        probesweep.embed(tmp_path, TEXTS)


@pytest.mark.parametrize(("kind", "named"), [("t5", "T5"), ("bert", "Bert"), ("gpt2", "GPT2"), ("llama", "Llama")])
def test_a_lost_vocabulary_is_refused_by_the_plan_and_by_the_run(kind, named, tmp_path):
    tiny.save_model(tmp_path, kind=kind, tokenizer=False)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": f"{named}Tokenizer"}))
    for read in (require_vocabulary, lambda folder: probesweep.embed(folder, TEXTS)):
        with pytest.raises(ProbesweepError, match="no vocabulary"):
            read(tmp_path)


def test_a_tokenizer_of_bytes_needs_no_vocabulary(tmp_path):
    (model := tiny.make_model(kind="t5", vocab_size=400)).save_pretrained(tmp_path)
    subwords.tokenizer("bytes without offsets").save_pretrained(tmp_path)
    require_vocabulary(tmp_path)
    assert_vectors_of(model.encoder, probesweep.embed(tmp_path, ["ab"]), [[100, 101, 1]])


def test_tokens_beyond_the_models_table_are_refused(tmp_path):
    tiny.save_model(tmp_path, vocab_size=12)
    with pytest.raises(ProbesweepError, match="tokens that the model lacks"):
        probesweep.embed(tmp_path, TEXTS)


def save_sentencepiece(path):
    with path.open("wb") as stream:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(text for text, _ in tiny.labelled_sentences(0)),
            model_writer=stream,
            vocab_size=35,
            control_symbols=["[CLS]", "[SEP]", "[MASK]", "[PAD]", "[UNK]", "<pad>"],
            minloglevel=2,
        )
    return sentencepiece.SentencePieceProcessor(str(path))


@pytest.mark.parametrize(("kind", "name"), [("deberta-v2", "spm.model"), ("albert", "spiece.model")])
def test_a_sentencepiece_model_is_enough(kind, name, tmp_path):
    (model := tiny.make_model(kind=kind, vocab_size=50, max_position_embeddings=64)).save_pretrained(tmp_path)
    pieces = save_sentencepiece(tmp_path / name)
    tokens = [[pieces["[CLS]"], *pieces.encode(text), pieces["[SEP]"]] for text in TEXTS]
    assert_vectors_of(model, probesweep.embed(tmp_path, TEXTS), tokens)


def test_sampled_sentencepiece_tokens_are_refused(tmp_path):
    save_sentencepiece(tmp_path / "spiece.model")
    sampling = {"enable_sampling": True, "alpha": 0.01, "nbest_size": -1}
    tokenizer = transformers.BertGenerationTokenizer(str(tmp_path / "spiece.model"), sp_model_kwargs=sampling)
    with pytest.raises(ProbesweepError, match="samples its tokens at random"):
        probesweep.embed(subwords.model("bert"), TEXTS, tokenizer=tokenizer)
