"""Reading exactly the results that a study asks for into its tables, and refusing any that do not belong together."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from probesweep.errors import ProbesweepError
from probesweep.formats import DamagedFileError
from probesweep.models.checkpoint import Checkpoint
from probesweep.products.product import Found, Product
from probesweep.products.registry import TABLE_COLUMNS
from probesweep.products.table_keys import table_of
from probesweep.products.trained_model import TrainedModel
from probesweep.resolve.lost_weights import needs_lost_weights, skipped_work_warnings
from probesweep.resolve.resolved import ResolvedStudy
from probesweep.results.checkpoint_records import CheckpointRecords, find_doubts
from probesweep.results.replicates import with_intervals_across_seeds
from probesweep.results.study_tables import label_table, model_table, task_row_table, training_loss_table
from probesweep.store.layout import StoreListing

Files = Mapping[str, Sequence[Path]]  # of each stored result, by its key


@dataclass(frozen=True)
class Collected:
    tables: dict[str, pa.Table | pa.RecordBatchReader]
    records: dict[Checkpoint, CheckpointRecords]
    bag_of_words_records: CheckpointRecords
    missing: list[str]
    warnings: list[str]


def collect(resolved: ResolvedStudy, files: Files | None = None, partial: bool = False) -> Collected:
    """Without `files`, the store is searched. With `partial`, what is missing or in doubt is left out."""
    found, missing, skipped = _read_results(resolved, files, partial)
    records = {checkpoint: CheckpointRecords() for checkpoint in resolved.checkpoints}
    bag_of_words_records = CheckpointRecords()
    for item in found:
        records.get(item.product.checkpoint, bag_of_words_records).add(item)

    doubts = list(find_doubts(resolved, records))
    left_out = set()
    for doubt in doubts:
        if doubt.fatal and not partial:
            raise ProbesweepError(doubt.reason)
        if doubt.fatal:
            left_out.update(doubt.checkpoints)
            missing += [f"{checkpoint}: left out" for checkpoint in doubt.checkpoints]
    found = [Found(item.product) if item.product.checkpoint in left_out else item for item in found]
    records = {checkpoint: own for checkpoint, own in records.items() if checkpoint not in left_out}

    # A training run is only an input, so its losses are read where it is stored, and it is never made for them.
    for checkpoint, own in records.items():
        if checkpoint.model in resolved.trainings and own.all_extractions and not checkpoint.encoder.untrained:
            found.append(TrainedModel(resolved.trainings[checkpoint.model], checkpoint).read([], resolved.store))

    tables = _make_tables(resolved, found)
    if resolved.tasks and not len(tables["scores"]):
        raise ProbesweepError("No cell of this study has finished yet.")
    tables["scores"] = with_intervals_across_seeds(tables["scores"], tables["deviations"])
    tables["labels"] = label_table(resolved)
    tables["task_rows"] = task_row_table(resolved)
    tables["models"] = model_table(resolved, records)
    tables["training_loss"] = training_loss_table(resolved)
    warnings = [*resolved.warnings, *skipped_work_warnings(skipped)]
    warnings += [warning for item in found for warning in item.warnings]
    warnings += [doubt.reason for doubt in doubts]
    return Collected(tables, records, bag_of_words_records, missing, warnings)


def _read_results(
    resolved: ResolvedStudy, files: Files | None, partial: bool
) -> tuple[list[Found], list[str], list[Product]]:
    """What was found for each result, a line for each checkpoint that lacks some, and what can no longer be made."""
    listing = StoreListing(resolved.store)
    found = []
    missing_cells: Counter[str] = Counter()
    skipped = []
    damage = []
    for product in resolved.requested:
        if not product.table_names():
            continue
        listed = product.find(listing) if files is None else files.get(product.key, [])
        # A file that two results share may just have been set aside as damaged.
        own_files = [path for path in listed if path.exists()]
        try:
            found.append(product.read(own_files, resolved.store) if own_files else Found(product))
        except DamagedFileError as error:
            # Reading goes on, so that every damaged file is set aside and one more run remakes them all.
            damage.append(error)
            found.append(Found(product))
            own_files = []
        part = product.missing_part(own_files)
        if part and needs_lost_weights(product, resolved.products, listing):
            skipped.append(product)
        elif part:
            missing_cells[str(product)] += len(part.layers) or 1

    missing = [f"{subject}: {count} cells" for subject, count in missing_cells.items()]
    if damage and not partial:
        raise damage[0]
    if missing and not partial:
        more = f", and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise ProbesweepError(f"The tables need cells that are missing ({missing[0]}{more}).")
    # A checkpoint that was deleted before any work on it is no part of the run's curve, and no neighbour for drift.
    without_results = {product.checkpoint for product in skipped}
    without_results -= {item.product.checkpoint for item in found if item.content is not None}
    return [item for item in found if item.product.checkpoint not in without_results], missing, skipped


def _make_tables(resolved: ResolvedStudy, found: list[Found]) -> dict[str, pa.Table]:
    by_tables = defaultdict(list)
    for item in found:
        by_tables[item.product.table_names()].append(item)
    tables = {name: table_of([], columns) for name, columns in TABLE_COLUMNS.items()}
    for items in by_tables.values():
        tables |= items[0].product.make_tables(items, resolved.study.name, resolved.store)
    return tables
