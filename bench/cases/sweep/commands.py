"""Each command from start to exit, beside a script that does its job with the peers."""

import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import fastcast as fc
from bench.case import Options, Race
from bench.cases.sweep.draws import register_swept
from bench.meters import LAGS, as_accurate, direct_ridge, forecaster, meters, split_off
from bench.row_races import Shape

# The peer is one ridge model, so fastcast fits one too, not its default ensemble.
COLUMNS = "--target y --id unique_id --horizon 24 --lookback 168 --model elm"
NEW_PEER = f"""
import pickle, pandas as pd
from mlforecast import MLForecast
from sklearn.linear_model import Ridge
peer = MLForecast(Ridge(), "h", lags=range(1, {LAGS + 1}))
table = pd.read_csv("history.csv", parse_dates=["ds"])
"""
SAVED_PEER = """
import pickle, pathlib, pandas as pd
peer = pickle.loads(pathlib.Path("peer").read_bytes())
"""
FORECASTING = {
    "fit": (
        f"fit history.csv {COLUMNS} --output ours",
        NEW_PEER + "pickle.dump(peer.fit(table, max_horizon=24), open('peer', 'wb'))",
    ),
    "predict": (
        "predict ours history.csv --output ours.csv",
        SAVED_PEER + "table = pd.read_csv('history.csv', parse_dates=['ds'])\n"
        "peer.predict(24, new_df=table).to_csv('peer.csv')",
    ),
    "backtest": (
        f"backtest history.csv {COLUMNS} --start -240 --output ours.csv",
        NEW_PEER
        + "peer.cross_validation(table, 10, 24, refit=False, max_horizon=24).to_csv('peer.csv')",
    ),
}


def command_race(folder, command: str, script: str, peer: str, check) -> Race:
    def python(*arguments: str) -> None:
        subprocess.run(
            [sys.executable, *arguments], cwd=folder.name, check=True, capture_output=True
        )

    ours = partial(python, "-m", "fastcast", *command.split())
    return Race(ours, {peer: partial(python, "-c", script)}, 1, tolerance=None, check=check)


def forecasting_race(name: str, count: int, options: Options) -> Race:
    folder = tempfile.TemporaryDirectory()
    path, (history, actual) = Path(folder.name), split_off(meters(count, 2024), 24)
    history.to_csv(path / "history.csv", index=False)
    peer = direct_ridge().fit(history, max_horizon=24)
    (path / "peer").write_bytes(pickle.dumps(peer))
    if name == "predict":
        forecaster(24, "elm").fit(history).save(path / "ours")

    def is_accurate(_) -> bool:
        table = (
            fc.load(path / "ours").predict() if name == "fit" else pd.read_csv(path / "ours.csv")
        )
        if name != "backtest":
            return as_accurate(peer.predict(24), actual, slack=0.25)(table)
        expected = peer.cross_validation(history, 10, 24, refit=False, max_horizon=24)
        expected = expected.sort_values(["unique_id", "ds"])
        return as_accurate(expected, expected["y"].to_numpy(), slack=0.1)(table)

    return command_race(folder, *FORECASTING[name], "mlforecast", is_accurate)


def scoring_race(rows: int, kind: str, options: Options) -> Race:
    folder, shape = tempfile.TemporaryDirectory(), Shape(rows, 8, degree=2, outputs=1)
    path, (X, y) = Path(folder.name), shape.data(rows)
    X = pd.DataFrame(X).add_prefix("x")
    getattr(X, f"to_{kind}")(path / f"rows.{kind}", index=False)
    fc.FeatureRidge(shape.features(), 1.0).fit(X[:300], y[:300]).save(path / "ours")
    peer = shape.peer_pipeline(Ridge(1.0)).fit(X[:300], y[:300])
    (path / "peer").write_bytes(pickle.dumps(peer))
    script = f"pd.DataFrame({{'y': peer.predict(pd.read_{kind}('rows.{kind}'))}}).to_parquet('out')"

    def agrees(_) -> bool:
        return np.allclose(pd.read_parquet(path / "ours.parquet")["prediction"], peer.predict(X))

    command = f"score ours rows.{kind} --output ours.parquet"
    race = command_race(folder, command, SAVED_PEER + script, "scikit-learn", agrees)

    def afresh() -> None:
        """A rerun would keep the finished output."""
        (path / "ours.parquet").unlink(missing_ok=True)
        race.ours()

    return Race(afresh, race.peers, 1, tolerance=None, check=agrees)


for _name in FORECASTING:
    for _count in (1, 30):
        register_swept(f"command/{_name}/{_count}x2000", partial(forecasting_race, _name, _count))
for _kind in ("csv", "parquet"):
    for _rows in (300, 1_000_000):
        register_swept(f"command/score/{_rows}/{_kind}", partial(scoring_race, _rows, _kind))
