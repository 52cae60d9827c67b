"""Fast multivariate, multi-step forecasting on fused SIMD kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastcast.backends import get_backend as get_backend
    from fastcast.backends import get_num_threads as get_num_threads
    from fastcast.backends import set_num_threads as set_num_threads
    from fastcast.backends import use_backend as use_backend
    from fastcast.batch import score_files as score_files
    from fastcast.control import MPC as MPC
    from fastcast.control import Stepper as Stepper
    from fastcast.control import export_c as export_c
    from fastcast.dynamics import NARX as NARX
    from fastcast.dynamics import StateSpace as StateSpace
    from fastcast.dynamics import identify as identify
    from fastcast.features import DelayEmbedding as DelayEmbedding
    from fastcast.features import ELMFeatures as ELMFeatures
    from fastcast.features import PolynomialFeatures as PolynomialFeatures
    from fastcast.forecast.evaluation.backtest import backtest as backtest
    from fastcast.forecast.forecaster import Forecaster as Forecaster
    from fastcast.modelfile.file import load as load
    from fastcast.ridge import FeatureRidge as FeatureRidge
    from fastcast.support.notices import DataWarning as DataWarning
    from fastcast.tables import read_table as read_table
    from fastcast.transformer import Transformer as Transformer

__version__ = "0.3.0"

# Each name is imported on first use, so that a control loop does not pay for pandas or torch.
_HOMES = {
    "DataWarning": "support.notices",
    "DelayEmbedding": "features",
    "ELMFeatures": "features",
    "FeatureRidge": "ridge",
    "Forecaster": "forecast.forecaster",
    "MPC": "control",
    "NARX": "dynamics",
    "PolynomialFeatures": "features",
    "StateSpace": "dynamics",
    "Stepper": "control",
    "Transformer": "transformer",
    "backtest": "forecast.evaluation.backtest",
    "export_c": "control",
    "get_backend": "backends",
    "get_num_threads": "backends",
    "identify": "dynamics",
    "load": "modelfile.file",
    "read_table": "tables",
    "score_files": "batch",
    "set_num_threads": "backends",
    "use_backend": "backends",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastcast' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"fastcast.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
