"""Inputs larger than memory, on one machine or a Dask cluster."""

from fastcast.batch.fitting import fit_ridge
from fastcast.batch.scoring import Summary, score_files

__all__ = ["Summary", "fit_ridge", "score_files"]
