"""Comparing the results that a study asks for with those that the store holds."""

from collections.abc import Collection
from pathlib import Path

from probesweep.products.product import Product
from probesweep.resolve.lost_weights import needs_lost_weights
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.store.layout import StoreListing


class MissingWork:
    """An input is needed only if a result that is computed from it is missing. So deleted vectors cause no work."""

    def __init__(self, resolved: ResolvedStudy, forced_rules: Collection[str] = ()) -> None:
        self.forced = _forced_keys(resolved, forced_rules)
        self.needed: list[Product] = []
        self.stored: dict[str, list[Path]] = {}  # the files of the needed results, by key
        self.skipped: list[Product] = []  # missing or forced, but training has deleted the weights that they need

        listing = StoreListing(resolved.store)
        needed_keys = {product.key for product in resolved.requested} | self.forced
        missing = []
        # Backwards, so that each result is looked at before its inputs.
        for key, product in reversed(resolved.products.items()):
            if key not in needed_keys:
                continue
            self.needed.append(product)
            files = [] if key in self.forced else product.find(listing)
            part = product.missing_part(files)
            if part and needs_lost_weights(product, resolved.products, listing):
                self.skipped.append(product)
                self.forced.discard(key)
                files = product.find(listing)
            elif part:
                missing.append(part)
                needed_keys.update(needed.key for needed in part.inputs)
            if files:
                self.stored[key] = files
        self.products = missing[::-1]  # each comes after its inputs


def _forced_keys(resolved: ResolvedStudy, rules: Collection[str]) -> set[str]:
    """The results of the forced rules, and all that are computed from those."""
    forced: set[str] = set()
    if not rules:
        return forced
    for key, product in resolved.products.items():
        has_forced_input = any(needed.key in forced and needed.forces_dependents for needed in product.inputs)
        if product.rule in rules or has_forced_input:
            forced.add(key)
    return forced
