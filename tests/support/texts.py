"""A text whose structure is known, and tiny models trained on it."""

import random

from probesweep.fingerprint import file_sha256
from probesweep.study.model_specs import TrainingRecipe
from probesweep.training.text import TextFile, TrainingText
from support.tiny import NOUNS, VERBS

# No two sentences of a paragraph open alike, and they open in this order.
OPENINGS = ["First", "Then", "Next", "Last"]
PLACES = ["here", "there", "inside", "outside", "above", "below"]
SIZES = {"layers": 1, "width": 16, "batch": 4, "context": 24, "warmup_steps": 2, "learning_rate": 0.01}


def paragraphs(count=300, seed=0):
    """Each is about one noun, which each of its sentences names once. Only a neighbour can give it away."""
    rng = random.Random(seed)
    for _ in range(count):
        noun = rng.choice(NOUNS)
        yield " ".join(f"{start} the {noun} {rng.choice(VERBS)} {rng.choice(PLACES)}." for start in OPENINGS)


def save_text(path, lines=None):
    path.write_text("".join(f"{line}\n" for line in lines or paragraphs()), encoding="utf-8")
    return path


def text_of(*paths, share=0.1):
    return TrainingText(files=[TextFile(path=path, sha256=file_sha256(path)) for path in paths], held_out_share=share)


def recipe(objective, **keys):
    teacher = {"teacher": "teacher"} if objective == "distill" else {}
    return TrainingRecipe(**{"objective": objective, "text": "text.txt", "save_steps": [4]} | SIZES | teacher | keys)


def entry(name, objective, **keys):
    """A model of a study file."""
    return {"name": name, "train": {"objective": objective, "text": "text.txt", "save_steps": [0, 4]} | SIZES | keys}
