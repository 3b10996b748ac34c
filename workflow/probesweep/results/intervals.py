"""Intervals that take several seeds: of a cell's mean over them, and of the probes that have none from one seed."""

import numpy as np
import pandas as pd
import pyarrow as pa

from probesweep.probes.cell import Floats
from probesweep.probes.interval import compression_bounds
from probesweep.results.samples import CELL, Samples, positions


def seed_mean_bounds(scores: pd.DataFrame, samples: Samples) -> dict[str, Floats]:
    """For each row of `scores`."""
    bounds = np.full((2, len(scores)), np.nan)
    for _, cells in scores.groupby("probe"):
        places = cells.groupby([key for key in CELL if key != "seed"], dropna=False, sort=False).ngroup()
        seeds = samples.take(positions(cells.assign(place=places), place=None, seed=None))
        chance_bits = (cells["codelength"] * cells["compression"] / cells["compression_prior"]).groupby(places).mean()
        ends = compression_bounds(seeds.mean, seeds.variance(), chance_bits.to_numpy(float))
        bounds[:, cells.index] = np.array(ends)[:, places]
    return {"mean_low": bounds[0], "mean_high": bounds[1]}


def with_intervals_across_seeds(scores: pa.Table, deviations: pa.Table) -> pa.Table:
    """A cell without an interval gets that of its seeds' mean, stretched if need be to hold its own value."""
    frame = scores.to_pandas()
    bounds = seed_mean_bounds(frame, Samples(frame, deviations.to_pandas()))
    for end, outer in (("low", np.minimum), ("high", np.maximum)):
        name = f"compression_{end}"
        filled = frame[name].fillna(outer(frame["compression"], bounds[f"mean_{end}"]))
        scores = scores.set_column(scores.column_names.index(name), name, pa.array(filled, pa.float64()))
    return scores
