"""The interventions as their definitions read: whole forward passes with a hook."""

from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import torch


@contextmanager
def hooked(block, change):
    """`change` gets the block's output states, and may alter them in place."""
    handle = block.register_forward_hook(lambda _, __, out: change(out if torch.is_tensor(out) else out[0]) and None)
    try:
        yield
    finally:
        handle.remove()


def padded(sequences):
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in sequences], batch_first=True)
    lengths = torch.tensor([len(ids) for ids in sequences])
    return {"input_ids": ids, "attention_mask": (torch.arange(ids.shape[1]) < lengths[:, None]).long()}


def block_outputs(model, blocks, sequences):
    """Layers x sequences x tokens x width."""
    outputs = []
    handles = [
        block.register_forward_hook(lambda _, __, out: outputs.append(out if torch.is_tensor(out) else out[0]))
        for block in blocks
    ]
    model.base_model(**padded(sequences))
    for handle in handles:
        handle.remove()
    return torch.stack(outputs)


def in_regions(tokenizer, start, regions):
    """The tokens, and the position of each region's last token, or -1 for an empty region."""
    lengths = [len(tokenizer.encode("".join(regions[: n + 1]), add_special_tokens=False)) for n in range(len(regions))]
    ends = [len(start) + length - 1 if region else -1 for length, region in zip(lengths, regions, strict=True)]
    return start + tokenizer.encode("".join(regions), add_special_tokens=False), ends


def last_logits(model, sequences, run):
    """`run` takes the model's inputs. Only the last position reaches the output embeddings."""
    last = torch.arange(len(sequences)), torch.tensor([len(ids) - 1 for ids in sequences])
    head = model.get_output_embeddings()
    forward = head.forward
    with mock.patch.object(head, "forward", lambda states: forward(states[last][:, None])):
        return run(padded(sequences)).logits[:, 0]


@torch.inference_mode()
def interchange(model, blocks, tokenizer, task, random_direction, run_changed=None):
    """The accuracy, and each test row's effect by (layer, region, method). A skipped row has NaN.

    `run_changed` lets a benchmark put another library in the place of the hook.
    """

    def with_hook(model, layer, positions, change, inputs):
        def in_place(states):
            states[rows, positions] = change(states[rows, positions])

        with hooked(blocks[layer - 1], in_place):
            return model(**inputs)

    start = [tokenizer.bos_token_id] if task.start_token else []
    train, test = task.train_and_test()

    def read(rows, side):
        ids, ends = zip(*(in_regions(tokenizer, start, getattr(task.swaps[row], side)) for row in rows), strict=True)
        return ids, torch.tensor(ends), block_outputs(model, blocks, ids)

    _, train_ends, train_states = read(train, "base")
    _, source_ends, source_states = read(test, "source")
    base, base_ends, _ = read(test, "base")
    labels = torch.tensor(task.labels)[train]
    rows = torch.arange(len(test))
    base_words, source_words = (
        [tokenizer.encode(getattr(task.swaps[row], key), add_special_tokens=False)[0] for row in test]
        for key in ("base_next", "source_next")
    )

    def log_odds(run):
        log_p = last_logits(model, base, run).log_softmax(-1)
        return log_p[rows, base_words] - log_p[rows, source_words]

    before = log_odds(lambda inputs: model(**inputs))
    n_regions = base_ends.shape[1]
    first = min(n for n in range(n_regions) for swap in task.swaps if swap.base[n] != swap.source[n])
    effects = {}
    for index in range(len(blocks)):
        for region in range(first, n_regions):
            skipped = (base_ends[:, region] < 0) | (source_ends[:, region] < 0)
            if skipped.all():
                continue
            vectors = train_states[index, torch.arange(len(train)), train_ends[:, region]]
            means = [vectors[(labels == label) & (train_ends[:, region] >= 0)].mean(0) for label in (0, 1)]
            of_means = (means[1] - means[0]) / (means[1] - means[0]).norm()
            source = source_states[index, rows, source_ends[:, region]]
            for method, direction in (("swap", None), ("means", of_means), ("random", random_direction)):

                def change(h, source=source, a=direction):
                    return source if a is None else h + ((source - h) @ a)[:, None] * a

                after = log_odds(partial(run_changed or with_hook, model, index + 1, base_ends[:, region], change))
                effects[index + 1, region, method] = (before - after).masked_fill(skipped, np.nan).numpy()
    return float((before > 0).float().mean()), effects


def leace(x, labels):
    """Belrose and others' Theorem 4.2, without whitening matrices. The covariance is shrunk as the library does it."""
    from concept_erasure import optimal_linear_shrinkage

    mean = x.mean(0)
    z = torch.nn.functional.one_hot(labels.unique(return_inverse=True)[1]).double()[:, 1:]
    cross = (x - mean).T @ (z - z.mean(0))
    solved = torch.linalg.solve(optimal_linear_shrinkage((x - mean).T @ (x - mean) / len(x), len(x)), cross)
    removed = cross @ torch.linalg.solve(cross.T @ solved, solved.T)
    return lambda states: (states.double() - (states.double() - mean) @ removed.T).to(states.dtype)


@torch.inference_mode()
def erasure(model, blocks, train, test, permutation):
    """Each target's loss, by None or (layer, "erased" or "control"). Texts are run one at a time."""
    states = torch.cat(
        [block_outputs(model, blocks, [text.ids])[:, 0, [at for at, _ in text.labels]] for text in train], dim=1
    ).double()
    labels = torch.tensor([label for text in train for _, label in text.labels])
    erasers = {}
    for index in range(len(blocks)):
        erasers[index + 1, "erased"] = leace(states[index], labels)
        erasers[index + 1, "control"] = leace(states[index], labels[permutation(len(labels))])

    losses = defaultdict(list)
    for text in test:

        def loss(text=text):
            log_p = model(torch.tensor([text.ids])).logits[0].log_softmax(-1)
            return [-float(log_p[position, token]) for position, token in text.targets]

        losses[None] += loss()
        labelled = sorted({at for at, _ in text.labels})
        for (layer, name), eraser in erasers.items():

            def change(states, eraser=eraser, labelled=labelled):
                states[0, labelled] = eraser(states[0, labelled])

            with hooked(blocks[layer - 1], change):
                losses[layer, name] += loss()
    return losses


@torch.inference_mode()
def induction(model, sequences):
    """Scores (layers x heads), and each sequence's mean loss on each copy. The model needs eager attention."""
    ids = torch.tensor(sequences)
    length = ids.shape[1] // 2
    output = model(ids, output_attentions=True)
    scores = np.zeros((len(output.attentions), output.attentions[0].shape[1]))
    for row, sequence in enumerate(sequences):
        for position in range(length + 1, 2 * length + 1):
            after_first = sequence.index(sequence[position]) + 1
            scores += torch.stack(output.attentions)[:, row, :, position, after_first].numpy()
    losses = torch.nn.functional.cross_entropy(output.logits[:, :-1].transpose(1, 2), ids[:, 1:], reduction="none")
    return scores / (len(sequences) * length), losses.view(-1, 2, length).mean(2).numpy()
