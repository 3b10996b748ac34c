"""The pretraining objectives. To add one, subclass `Objective`, and name it in `OBJECTIVES` and in `ObjectiveName`."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.functional import cross_entropy, pad
from transformers import (
    BertConfig,
    BertForMaskedLM,
    BertForPreTraining,
    DataCollatorForLanguageModeling,
    GPTNeoXConfig,
    GPTNeoXForCausalLM,
    RoFormerConfig,
    RoFormerForMaskedLM,
)

from probesweep.study.model_specs import HEAD_WIDTH, ObjectiveName, TrainingRecipe
from probesweep.training.corpus import Paragraphs, TokenIds, adjacent_pairs, passages
from probesweep.training.last_block import final_states_only_at
from probesweep.training.tokenization import InputTemplate, ModelInput

# These labels are those of transformers.
IGNORED = -100  # a position that is not predicted
FOLLOWS = 0
DOES_NOT_FOLLOW = 1

SAMPLED_PARAGRAPHS = 2000

TrainingBatch = dict[str, torch.Tensor]
Baselines = dict[tuple[str, str], torch.Tensor]


class TrainingExample(NamedTuple):
    inputs: tuple[ModelInput, ...]  # two for CMLM, and otherwise one
    label: int = 0  # of a sentence pair

    @property
    def n_tokens(self) -> int:
        return sum(len(model_input.ids) for model_input in self.inputs)


class Losses(NamedTuple):
    """The cross-entropy of each prediction in a batch."""

    nats: torch.Tensor
    examples: torch.Tensor  # the index of the example that each prediction belongs to

    @classmethod
    def at(cls, positions: torch.Tensor, logits: torch.Tensor, targets: torch.Tensor) -> "Losses":
        """`positions` is a mask over the batch. A target is a class, or a distribution over the classes."""
        return cls(cross_entropy(logits.float(), targets, reduction="none"), positions.nonzero()[:, 0])

    def mean(self) -> torch.Tensor:
        # By chance, a small batch may have no masked token.
        return self.nats.sum() / max(len(self.nats), 1)


class Objective(ABC):
    """Makes a model, examples from a paragraph, a batch from examples, and losses from a batch."""

    def __init__(self, recipe: TrainingRecipe, tokenizer: Any, teacher: Any = None) -> None:
        self.recipe = recipe
        self.tokenizer = tokenizer
        self.teacher = teacher
        self.single = InputTemplate(tokenizer, n_texts=1)
        self.pair = InputTemplate(tokenizer, n_texts=2)

    @abstractmethod
    def new_model(self) -> Any: ...

    @abstractmethod
    def examples(self, paragraphs: Paragraphs, index: int, rng: np.random.Generator) -> Iterator[TrainingExample]:
        """The examples from `paragraphs[index]`."""

    @abstractmethod
    def batch(self, examples: Sequence[TrainingExample]) -> TrainingBatch: ...

    @abstractmethod
    def losses(self, model: Any, batch: TrainingBatch) -> dict[str, Losses]:
        """The losses, keyed by what is predicted. Each key is reported on the held-out paragraphs."""

    @abstractmethod
    def baselines(self, model: Any, batch: TrainingBatch, token_nats: torch.Tensor) -> Baselines:
        """What each prediction of a held-out batch would cost without learning, keyed by the loss and the baseline.

        `token_nats` is the cost of each token under the token frequencies of the training text. The batch also has
        `unrelated`: for each example, the index of one from another paragraph.
        """

    def target_counts(self, training: Paragraphs) -> NDArray[np.float64]:
        """How often each token can be the one to predict, in one pass over the training text."""
        return training.token_counts(len(self.tokenizer))

    def loss(self, model: Any, batch: TrainingBatch, step: int) -> torch.Tensor:
        """The loss that is minimized at this step. Steps count from 1."""
        return torch.stack([losses.mean() for losses in self.losses(model, batch).values()]).sum()

    def shared_config(self) -> dict[str, Any]:
        """The part of the model's config that is the same for every objective."""
        width = self.recipe.width
        return {
            "vocab_size": len(self.tokenizer),
            "hidden_size": width,
            "intermediate_size": 4 * width,
            "num_hidden_layers": self.recipe.layers,
            "num_attention_heads": self.recipe.heads or width // HEAD_WIDTH,
            "max_position_embeddings": self.recipe.context,
            "tie_word_embeddings": True,
            # BERT's 0.02 at BERT's width, scaled so that a narrower layer starts with the same gain.
            "initializer_range": 0.02 * (768 / width) ** 0.5,
            "pad_token_id": self.tokenizer.pad_token_id,
            "use_cache": False,
        }

    def padded(self, inputs: Sequence[ModelInput]) -> TrainingBatch:
        """Pad on the right, to a multiple of 8 tokens, since torch builds a kernel for each new shape."""
        longest = max(len(one.ids) for one in inputs)
        length = min(8 * math.ceil(longest / 8), self.recipe.context)

        def stack(rows: list[list[Any]], padding: int) -> torch.Tensor:
            return torch.from_numpy(np.array([row + [padding] * (length - len(row)) for row in rows]))

        return {
            "input_ids": stack([one.ids for one in inputs], self.tokenizer.pad_token_id or 0),
            "attention_mask": stack([[1] * len(one.ids) for one in inputs], 0),
            "token_type_ids": stack([one.types for one in inputs], 0),
            "special_tokens_mask": stack([one.special for one in inputs], True),
        }


class CausalLm(Objective):
    """Causal language modelling: predict each token from those before it."""

    def new_model(self) -> Any:
        config = GPTNeoXConfig(
            **self.shared_config(),
            bos_token_id=self.tokenizer.bos_token_id,
            eos_token_id=self.tokenizer.eos_token_id,
            hidden_dropout=self.recipe.dropout,
            attention_dropout=self.recipe.dropout,
        )
        return GPTNeoXForCausalLM(config)

    def examples(self, paragraphs: Paragraphs, index: int, rng: np.random.Generator) -> Iterator[TrainingExample]:
        # If the tokenizer adds no start token, pair accuracy adds BOS or else EOS. Training does the same.
        available = [token for token in (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id) if token is not None]
        start = [] if self.single.starts_with_special else available[:1]
        for passage in passages(paragraphs[index], self.recipe.context - self.single.n_special - len(start)):
            ids = start + self.single.fill(passage).ids
            yield TrainingExample((ModelInput(ids, types=[0] * len(ids), special=[False] * len(ids)),))

    def batch(self, examples: Sequence[TrainingExample]) -> TrainingBatch:
        return self.padded([example.inputs[0] for example in examples])

    def losses(self, model: Any, batch: TrainingBatch) -> dict[str, Losses]:
        # No attention mask is needed: padding comes last, so no real token attends to it.
        states = model.base_model(batch["input_ids"]).last_hidden_state
        has_next = batch["attention_mask"][:, 1:].bool()
        logits = model.get_output_embeddings()(states[:, :-1][has_next])
        return {"next_token": Losses.at(has_next, logits, batch["input_ids"][:, 1:][has_next])}

    def target_counts(self, training: Paragraphs) -> NDArray[np.float64]:
        """The token that ends a passage is predicted too. It is not in the text, so a sample gives its share."""
        rng = np.random.default_rng(0)
        added: Counter[int] = Counter()
        sampled_tokens = 0
        for index in range(0, len(training), math.ceil(len(training) / SAMPLED_PARAGRAPHS)):
            for example in self.examples(training, index, rng):
                added.update(example.inputs[0].ids[1:])
            for sentence in training[index]:
                added.subtract(sentence)
                sampled_tokens += len(sentence)
        counts = super().target_counts(training)
        for token, count in added.items():
            counts[token] += max(count, 0) * len(training.tokens) / sampled_tokens
        return counts

    def baselines(self, model: Any, batch: TrainingBatch, token_nats: torch.Tensor) -> Baselines:
        targets = batch["input_ids"][:, 1:][batch["attention_mask"][:, 1:].bool()]
        return {("next_token", "token_frequencies"): token_nats[targets]}


def _encoder_inputs(batch: TrainingBatch) -> TrainingBatch:
    return {name: batch[name] for name in ("input_ids", "attention_mask", "token_type_ids")}


def _masked_token_losses(model: Any, states: torch.Tensor, labels: torch.Tensor) -> Losses:
    """The head runs only at the predicted positions, because in a small model it costs as much as the encoder."""
    predicted = labels != IGNORED
    return Losses.at(predicted, model.cls.predictions(states[predicted]), labels[predicted])


class MaskedLm(Objective):
    """Masked language modelling (Devlin et al. 2019): predict chosen tokens from the rest of the text.

    Of the chosen tokens, 80% are masked, 10% are replaced with a random token, and 10% are left unchanged.
    """

    @property
    def is_rotary(self) -> bool:
        return self.recipe.architecture == "rotary"

    def config(self) -> Any:
        dropout = self.recipe.dropout
        config_class = RoFormerConfig if self.is_rotary else BertConfig
        return config_class(**self.shared_config(), hidden_dropout_prob=dropout, attention_probs_dropout_prob=dropout)

    def new_model(self) -> Any:
        """RoFormer is BERT with rotary positions in place of learned ones."""
        return (RoFormerForMaskedLM if self.is_rotary else BertForMaskedLM)(self.config())

    def examples(self, paragraphs: Paragraphs, index: int, rng: np.random.Generator) -> Iterator[TrainingExample]:
        for passage in passages(paragraphs[index], self.recipe.context - self.single.n_special):
            yield TrainingExample((self.single.fill(passage),))

    def batch(self, examples: Sequence[TrainingExample]) -> TrainingBatch:
        batch = self.padded([example.inputs[-1] for example in examples])
        collator = DataCollatorForLanguageModeling(self.tokenizer, mlm_probability=self.recipe.mask_share)
        masked_ids, labels = collator.torch_mask_tokens(batch["input_ids"], batch["special_tokens_mask"])
        batch |= {"input_ids": masked_ids, "labels": labels}
        if self.is_rotary and self.recipe.precision == "float32":
            # Padding to a multiple of 8 only pays off in bfloat16, so it is cut off here. BERT recipes keep it,
            # because another length would change their rounding, and so their weights.
            longest = int(batch["attention_mask"].sum(1).max())
            batch = {name: rows[:, :longest].contiguous() for name, rows in batch.items()}
        return batch

    def encode(self, model: Any, inputs: TrainingBatch, needed: torch.Tensor) -> Any:
        """The encoder's output, of which only the states under the mask `needed` may be read."""
        # Skipping the other positions changes rounding and dropout masks. BERT recipes must keep their weights.
        with final_states_only_at(needed, model) if self.is_rotary else nullcontext():
            return model.base_model(**inputs)

    def losses(self, model: Any, batch: TrainingBatch) -> dict[str, Losses]:
        states = self.encode(model, _encoder_inputs(batch), batch["labels"] != IGNORED).last_hidden_state
        return {"masked_token": _masked_token_losses(model, states, batch["labels"])}

    def baselines(self, model: Any, batch: TrainingBatch, token_nats: torch.Tensor) -> Baselines:
        """The best prediction without context.

        A chosen token that is not masked is left unchanged half of the time, and otherwise replaced by one of V at
        random. By Bayes' rule, P(target | shown) = P(target) x ([target = shown] + 1/V) / (P(shown) + 1/V).
        """
        chosen = batch["labels"] != IGNORED
        targets, shown = batch["labels"][chosen], batch["input_ids"][chosen]
        frequencies = (-token_nats).exp()
        at_random = 1 / len(frequencies)
        given_shown = frequencies[targets] * ((targets == shown) + at_random) / (frequencies[shown] + at_random)
        nats = torch.where(shown == self.tokenizer.mask_token_id, token_nats[targets], -given_shown.log())
        return {("masked_token", "token_frequencies"): nats}


class NextSentence(MaskedLm):
    """MLM with next sentence prediction (Devlin et al. 2019).

    The input is [CLS] A [SEP] B [SEP]. Half of the time B follows A, and otherwise it comes from another paragraph.
    A classifier on [CLS] predicts which.
    """

    pair_loss_name = "next_sentence"

    def new_model(self) -> Any:
        if not self.is_rotary:
            return BertForPreTraining(self.config())
        # transformers has no RoFormer with BERT's pooler and classifier. A plain one ignores them when loading.
        model = super().new_model()
        width = self.recipe.width
        model.pair_classifier = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2))
        for linear in model.pair_classifier[::2]:
            nn.init.normal_(linear.weight, std=model.config.initializer_range)
            nn.init.zeros_(linear.bias)
        return model

    def pairs(self, paragraphs: Paragraphs, index: int, rng: np.random.Generator) -> list[tuple[TokenIds, TokenIds]]:
        # Each text gets half of the context. A false pair then never needs truncating, which would give it away.
        return adjacent_pairs(paragraphs[index], (self.recipe.context - self.pair.n_special) // 2, rng)

    def examples(self, paragraphs: Paragraphs, index: int, rng: np.random.Generator) -> Iterator[TrainingExample]:
        for first, second in self.pairs(paragraphs, index, rng):
            if rng.random() < 0.5:
                yield TrainingExample((self.pair.fill(first, second),), FOLLOWS)
            else:
                unrelated = self._unrelated_passage(paragraphs, index, rng)
                yield TrainingExample((self.pair.fill(first, unrelated),), DOES_NOT_FOLLOW)

    def _unrelated_passage(self, paragraphs: Paragraphs, index: int, rng: np.random.Generator) -> TokenIds:
        """The second half of a pair from another paragraph."""
        other = index
        while other == index:
            other = paragraphs.draw_with_adjacent_sentences(rng)
        pairs = self.pairs(paragraphs, other, rng)
        return pairs[rng.integers(len(pairs))][1]

    def batch(self, examples: Sequence[TrainingExample]) -> TrainingBatch:
        return super().batch(examples) | {"next_sentence_label": torch.tensor([example.label for example in examples])}

    def losses(self, model: Any, batch: TrainingBatch) -> dict[str, Losses]:
        needed = batch["labels"] != IGNORED
        needed[:, 0] = True  # [CLS]
        encoded = self.encode(model, _encoder_inputs(batch), needed)
        pair_labels = batch["next_sentence_label"]
        if self.is_rotary:
            pair_logits = model.pair_classifier(encoded.last_hidden_state[:, 0])
        else:
            pair_logits = model.cls.seq_relationship(encoded.pooler_output)
        return {
            "masked_token": _masked_token_losses(model, encoded.last_hidden_state, batch["labels"]),
            self.pair_loss_name: Losses.at(torch.ones_like(pair_labels), pair_logits, pair_labels),
        }

    def baselines(self, model: Any, batch: TrainingBatch, token_nats: torch.Tensor) -> Baselines:
        guessing = torch.full(batch["next_sentence_label"].shape, math.log(2))
        return super().baselines(model, batch, token_nats) | {(self.pair_loss_name, "guessing"): guessing}


class SentenceOrder(NextSentence):
    """MLM with sentence order prediction (Lan et al. 2020): two adjacent sentences, swapped half of the time."""

    pair_loss_name = "sentence_order"

    def examples(self, paragraphs: Paragraphs, index: int, rng: np.random.Generator) -> Iterator[TrainingExample]:
        for first, second in self.pairs(paragraphs, index, rng):
            if rng.random() < 0.5:
                yield TrainingExample((self.pair.fill(first, second),), FOLLOWS)
            else:
                yield TrainingExample((self.pair.fill(second, first),), DOES_NOT_FOLLOW)


class ConditionalMlm(MaskedLm):
    """Conditional masked language modelling (Yang et al. 2021).

    The encoder turns one sentence into a vector, which is projected into N spaces. The same encoder then reads those
    N vectors beside the neighbouring sentence, and predicts that sentence's masked tokens.
    """

    def config(self) -> Any:
        config = super().config()
        if self.is_rotary:
            config.max_position_embeddings += self.recipe.projections
        return config

    def new_model(self) -> Any:
        model = super().new_model()
        width = self.recipe.width
        # The projection is saved with the other weights. A plain masked model ignores it when loading.
        model.projection = nn.Sequential(
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, self.recipe.projections * width),
        )
        # Torch's default initialization shrinks the differences between sentences at each layer, which slows learning.
        for linear in model.projection[::2]:
            nn.init.kaiming_normal_(linear.weight)
            nn.init.zeros_(linear.bias)
        return model

    def examples(self, paragraphs: Paragraphs, index: int, rng: np.random.Generator) -> Iterator[TrainingExample]:
        for pair in adjacent_pairs(paragraphs[index], self.recipe.context - self.single.n_special, rng):
            # The neighbour is the previous sentence as often as the next one.
            neighbour, sentence = pair if rng.random() < 0.5 else pair[::-1]
            yield TrainingExample((self.single.fill(neighbour), self.single.fill(sentence)))

    def batch(self, examples: Sequence[TrainingExample]) -> TrainingBatch:
        neighbours = self.padded([example.inputs[0] for example in examples])
        unmasked = {"neighbour_ids": neighbours["input_ids"], "neighbour_mask": neighbours["attention_mask"]}
        return super().batch(examples) | unmasked

    def losses(self, model: Any, batch: TrainingBatch) -> dict[str, Losses]:
        n = self.recipe.projections
        mask = batch["neighbour_mask"]
        states = model.base_model(batch["neighbour_ids"], attention_mask=mask).last_hidden_state
        sentence_vectors = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        conditions = model.projection(sentence_vectors).unflatten(1, (n, -1))

        tokens = model.get_input_embeddings()(batch["input_ids"])
        inputs = {
            "inputs_embeds": torch.cat([conditions.to(tokens.dtype), tokens], dim=1),
            "token_type_ids": pad(batch["token_type_ids"], (n, 0), value=1),
            "attention_mask": pad(batch["attention_mask"], (n, 0), value=1),
        }
        # The tokens must keep the positions that they have when probed, so BERT's conditions all get position 0.
        # Rotary positions are relative, and the conditions simply come first.
        if not self.is_rotary:
            inputs["position_ids"] = pad(torch.arange(tokens.shape[1], device=tokens.device), (n, 0))[None]
        states = self.encode(model, inputs, pad(batch["labels"] != IGNORED, (n, 0))).last_hidden_state
        return {"masked_token": _masked_token_losses(model, states[:, n:], batch["labels"])}

    def baselines(self, model: Any, batch: TrainingBatch, token_nats: torch.Tensor) -> Baselines:
        """A false neighbour is that of an example from another paragraph. In a batch, they have similar lengths."""
        false_neighbours = {key: batch[key][batch["unrelated"]] for key in ("neighbour_ids", "neighbour_mask")}
        nats = self.losses(model, batch | false_neighbours)["masked_token"].nats
        return super().baselines(model, batch, token_nats) | {("masked_token", "false_neighbour"): nats}


class Distillation(MaskedLm):
    """Pretrained distillation (Turc et al. 2019, Algorithm 1).

    1. The student is pretrained with MLM.
    2. It then minimizes the cross-entropy between the teacher's predictions for the masked tokens and its own.

    The algorithm's last step, fine-tuning on labelled data, is optional. Probes take its place.
    """

    def loss(self, model: Any, batch: TrainingBatch, step: int) -> torch.Tensor:
        if step <= self.recipe.steps_before_distilling:
            return super().losses(model, batch)["masked_token"].mean()
        return self.losses(model, batch)["teacher"].mean()

    def losses(self, model: Any, batch: TrainingBatch) -> dict[str, Losses]:
        predicted = batch["labels"] != IGNORED
        states = self.encode(model, _encoder_inputs(batch), predicted).last_hidden_state
        logits = model.cls.predictions(states[predicted])
        return {
            "masked_token": Losses.at(predicted, logits, batch["labels"][predicted]),
            "teacher": Losses.at(predicted, logits, self._teacher_probabilities(batch, predicted)),
        }

    @torch.no_grad()
    def _teacher_probabilities(self, batch: TrainingBatch, predicted: torch.Tensor) -> torch.Tensor:
        # Autocast's cache would hold all of the weights of a teacher with `max_memory`.
        device = predicted.device.type
        uncached = torch.autocast(device, torch.bfloat16, torch.is_autocast_enabled(device), cache_enabled=False)
        # In any architecture, this hook restricts the costly output projection to the predicted positions.
        head = self.teacher.get_output_embeddings()
        with uncached, head.register_forward_pre_hook(lambda _, states: states[0][predicted]):
            logits: torch.Tensor = self.teacher(batch["input_ids"], attention_mask=batch["attention_mask"]).logits
        if logits.dim() == 3:  # A few heads never call that module.
            logits = logits[predicted]
        # Some models pad their vocabulary.
        return logits[:, : len(self.tokenizer)].float().softmax(-1)


OBJECTIVES: dict[ObjectiveName, type[Objective]] = {
    "causal": CausalLm,
    "mlm": MaskedLm,
    "mlm_nsp": NextSentence,
    "mlm_sop": SentenceOrder,
    "cmlm": ConditionalMlm,
    "distill": Distillation,
}
