import pytest
from transformers import AutoTokenizer

from probesweep.training.corpus import write_corpus
from probesweep.training.tokenization import train_tokenizer
from support import texts


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Every word of the text is one token."""
    folder = tmp_path_factory.mktemp("corpus")
    text = texts.text_of(texts.save_text(folder / "text.txt"))
    write_corpus(text, train_tokenizer(text.training(), 400), folder)
    return folder


@pytest.fixture(scope="session")
def tokenizer(corpus):
    return AutoTokenizer.from_pretrained(corpus)


@pytest.fixture
def trainee(project):
    """A project with a text, and one task on one layer."""
    texts.save_text(project.folder / "text.txt")
    project.study |= {"models": [texts.entry("bert", "mlm")], "tasks": project.study["tasks"][:1], "layers": [1]}
    return project
