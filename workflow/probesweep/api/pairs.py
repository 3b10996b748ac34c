"""`probesweep.score_pairs`: how often a model prefers the good sentence of a minimal pair."""

import warnings
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, Literal

from probesweep.api.embed import as_list, as_texts, loaded_model, require_choice, warn_of_inputs
from probesweep.errors import ProbesweepError


def score_pairs(
    model: Any,
    good: Sequence[str],
    bad: Sequence[str],
    *,
    tokenizer: Any = None,
    groups: Sequence[Hashable] | None = None,
    scoring: str | None = None,
    revision: str = "main",
    dtype: str | None = None,
    max_length: int | None = None,
    base: str | Path | Literal[False] | None = None,
    trust_remote_code: bool = False,
    gpus: int = 1,
    max_memory: str | int | None = None,
) -> dict[str, Any]:
    """Score pairs as the analysis `pair_accuracy` does. `model` and the options that load it are as for `embed`.

    The result has each sentence's log-probability in nats, as the arrays `good` and `bad`. It also has `accuracy`, its
    95% interval from `accuracy_low` to `accuracy_high`, the number of `pairs` that were scored, and the `scoring`.
    `margin` is the mean of `good` less `bad`, with `margin_low` and `margin_high`.

    `groups` has an item for each pair, and widens the interval if pairs are alike. `scoring` is `causal` for a causal
    model. For a masked model it is `pll`, unless you ask for `pll_word_l2r`.
    """
    import numpy as np
    import torch

    from probesweep.models.likelihood import SCORINGS, check_pairs, sentence_scores
    from probesweep.models.rounding import verdict_rounding
    from probesweep.probes.proportions import pair_metrics
    from probesweep.tasks.rows import number_by_appearance

    good = as_texts("good", good)
    bad = as_texts("bad", bad, len(good))
    group_names = range(len(good)) if groups is None else as_list("groups", groups, len(good))
    if not all(isinstance(name, Hashable) for name in group_names):
        raise ProbesweepError("`groups` must have a single value for each pair.")
    require_choice("scoring", scoring or "causal", [name for names in SCORINGS.values() for name in names])

    with loaded_model(
        model,
        tokenizer,
        revision,
        dtype,
        base,
        trust_remote_code,
        gpus,
        max_memory,
        with_head=True,
        max_length=max_length,
    ) as loaded:
        for message in loaded.warnings:
            warnings.warn(message, stacklevel=2)
        if loaded.head_kind and scoring not in (None, *SCORINGS[loaded.head_kind]):
            raise ProbesweepError(f"`scoring` cannot be {scoring!r} for a {loaded.head_kind} model.")
        texts = [sentence for pair in zip(good, bad, strict=True) for sentence in pair]
        by_scoring = sentence_scores(loaded, texts, torch.get_num_threads())
        scoring = scoring or next(iter(by_scoring))
        checks = check_pairs(loaded, texts, by_words=scoring == "pll_word_l2r")
        rounding = verdict_rounding(loaded, texts, {scoring: by_scoring[scoring]}, torch.get_num_threads())
    warn_of_inputs(checks.record(), rounding)
    good_scores, bad_scores = by_scoring[scoring].reshape(-1, 2).T

    scored = np.isfinite(good_scores - bad_scores)
    problem = "longer than the model's context, or without a token to predict"
    if not scored.any():
        raise ProbesweepError(f"No pair could be scored: each has a sentence that is {problem}.")
    if not scored.all():
        warnings.warn(f"{(~scored).sum()} pairs are left out, for a sentence that is {problem}.", stacklevel=2)
    group_numbers = np.array(number_by_appearance(group_names))
    return {
        "good": good_scores,
        "bad": bad_scores,
        **pair_metrics(good_scores[scored], bad_scores[scored], group_numbers[scored]),
        "scoring": scoring,
    }
