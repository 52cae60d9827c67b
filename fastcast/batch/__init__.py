"""Inputs larger than memory, on one machine or a Dask cluster."""

from typing import TYPE_CHECKING, Any

from fastcast.batch.scoring import Summary, score_files

if TYPE_CHECKING:
    from fastcast.batch.fitting import fit_ridge

__all__ = ["Summary", "fit_ridge", "score_files"]


def __getattr__(name: str) -> Any:
    """Imports `fit_ridge` lazily, since importing scikit-learn takes longer than most scoring."""
    if name != "fit_ridge":
        raise AttributeError(f"module 'fastcast.batch' has no attribute {name!r}")
    from fastcast.batch.fitting import fit_ridge

    return fit_ridge
