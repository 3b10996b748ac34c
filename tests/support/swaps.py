"""Small interchange tasks and tagged sentences, in the tiny models' words."""

import json
import random

from support.tiny import NOUNS, VERBS, labelled_sentences

KEYS = {"base": "base", "source": "src", "base_next": "base_label", "source_next": "src_label", "label": "base_type"}


def records(pairs=30, seed=0, mark="<|endoftext|>"):
    """In CausalGym's format. The sides differ in length, and the third region is sometimes empty on one of them."""
    rng, sentences = random.Random(seed), {}
    while len(sentences) < pairs:
        sides = []
        for nouns in (NOUNS[:3], NOUNS[3:]):
            subject = [*rng.sample(["big", "small", "old"], rng.randrange(3)), rng.choice(nouns)]
            sides.append([f"{mark}the", " " + " ".join(subject), rng.choice([" a old", " a"] * 3 + [""])])
        ending = [f" {rng.choice(VERBS)} the {rng.choice(NOUNS)}"]
        if not {"".join(side + ending) for side in sides} & {text for pair in sentences for text in pair}:
            sentences[tuple("".join(side + ending) for side in sides)] = [side + ending for side in sides]
    rows = []
    for pet, farm in sentences.values():
        rows.append({"base": pet, "src": farm, "base_label": " sees", "src_label": " hears a", "base_type": "pet"})
        rows.append({"base": farm, "src": pet, "base_label": " hears a", "src_label": " sees", "base_type": "null"})
    return json.loads(json.dumps(rows))  # so that no two rows share a list


def save(path, rows=None):
    """Returns the task's entry for a study."""
    path.write_text("".join(json.dumps(row) + "\n" for row in rows or records()))
    return {"name": "swaps", "file": path.name, **KEYS}


def save_tagged(path, count=90):
    tags = dict.fromkeys(NOUNS, "noun") | dict.fromkeys(VERBS, "verb") | {"the": "article", "a": "article"}
    with path.open("w") as stream:
        for text, _ in labelled_sentences(0, count):
            words = text.split()
            print(json.dumps({"tokens": words, "tags": [tags.get(word, "other") for word in words]}), file=stream)
    return {"name": "tags", "file": path.name, "text": "tokens", "label": "tags"}
