"""Pretrained distillation (Turc et al. 2019, Algorithm 1).

1. The student is pretrained with MLM.
2. It then lowers the cross-entropy between the teacher's predictions for the masked tokens and its own.

The algorithm's last step, fine-tuning on labelled data, is optional. Probes take its place.
"""

from typing import Any

import torch

from probesweep.training.objectives.mlm import Mlm, encode
from probesweep.training.objectives.objective import IGNORED, Batch, Losses


class Distillation(Mlm):
    def loss(self, model: Any, batch: Batch, step: int) -> torch.Tensor:
        if step <= self.recipe.steps_before_distilling:
            return super().losses(model, batch)["masked_token"].mean()
        return self.losses(model, batch)["teacher"].mean()

    def losses(self, model: Any, batch: Batch) -> dict[str, Losses]:
        chosen = batch["labels"] != IGNORED
        logits = model.cls.predictions(encode(model, batch).last_hidden_state[chosen])
        return {
            "masked_token": Losses.at(chosen, logits, batch["labels"][chosen]),
            "teacher": Losses.at(chosen, logits, self._teachers_predictions(batch, chosen)),
        }

    @torch.no_grad()
    def _teachers_predictions(self, batch: Batch, chosen: torch.Tensor) -> torch.Tensor:
        """Whatever its architecture, the hook spares its last projection all but the chosen places."""
        with self.teacher.get_output_embeddings().register_forward_pre_hook(lambda _, states: states[0][chosen]):
            logits: torch.Tensor = self.teacher(batch["input_ids"], attention_mask=batch["attention_mask"]).logits
        # A few heads never call that projection, and some pad their vocabulary.
        logits = logits[chosen] if logits.dim() == 3 else logits
        return logits[:, : len(self.tokenizer)].float().softmax(-1)
