"""The results that cannot be computed, because training has deleted the checkpoint that they need."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from probesweep.models.checkpoint import Checkpoint
from probesweep.products.product import Product
from probesweep.store.layout import StoreListing

STEPS_NAMED = 12


def needs_lost_weights(product: Product, products: Mapping[str, Product], listing: StoreListing) -> bool:
    """Whether computing the result now is impossible. `products` has all of the study's results by key."""
    checkpoint = products[product.key].checkpoint
    if not (checkpoint and checkpoint.is_gone()):
        return False
    if product.rule == "extract":
        return True
    # A new probe can still run on stored vectors.
    return any(not needed.find(listing) and needs_lost_weights(needed, products, listing) for needed in product.inputs)


def name_steps(steps: Iterable[int]) -> str:
    """As in "steps 100, 200 and 300"."""
    *earlier, last = map(str, sorted(set(steps)))
    if len(earlier) >= STEPS_NAMED:
        return f"steps {', '.join(earlier[: STEPS_NAMED - 1])} and {len(earlier) - STEPS_NAMED + 2} more up to {last}"
    return f"steps {', '.join(earlier)} and {last}" if earlier else f"step {last}"


def skipped_work_warnings(skipped: Iterable[Product]) -> list[str]:
    by_model: dict[str, set[Checkpoint]] = defaultdict(set)
    for product in skipped:
        assert product.checkpoint
        by_model[product.checkpoint.model].add(product.checkpoint)
    warnings = []
    for model, checkpoints in by_model.items():
        steps = [checkpoint.step for checkpoint in checkpoints if checkpoint.step is not None]
        subjects = [name_steps(steps)] if steps else []
        if len(steps) < len(checkpoints):
            subjects.append("the untrained control")
        warnings.append(
            f"model '{model}': skipped the work that needs the deleted weights of {' and of '.join(subjects)}."
        )
    return warnings
