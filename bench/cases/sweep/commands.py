"""Each command from start to exit, beside a script that does its job with the peers."""

import pickle
import subprocess
import sys
import tempfile
from functools import partial
from inspect import getsource
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import fastcast as fc
from bench.case import Options, Race
from bench.cases.sweep.draws import register_draws
from bench.cases.sweep.frames import default_forecaster, faulty_rows
from bench.machine import compile_package
from bench.meters import LAGS, as_accurate, direct_ridge, meters, split_off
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
HISTORY = "table = pd.read_csv('history.csv', parse_dates=['ds'])\n"
FORECASTING = {
    "fit": (
        f"fit history.csv {COLUMNS} --output ours",
        NEW_PEER + "pickle.dump(peer.fit(table, max_horizon=24), open('peer', 'wb'))",
    ),
    # These two run the default ensemble, beside a peer that gives only points and is not tuned.
    "predict": (
        "predict default history.csv --quantiles 0.1,0.5,0.9 --output ours.csv",
        SAVED_PEER + HISTORY + "peer.predict(24, new_df=table).to_csv('peer.csv')",
    ),
    "update": (
        "update default day.csv --output ours",
        NEW_PEER + "pickle.dump(peer.fit(table, max_horizon=24), open('peer', 'wb'))",
    ),
    "backtest": (
        f"backtest history.csv {COLUMNS} --start -240 --output ours.csv",
        NEW_PEER
        + "peer.cross_validation(table, 10, 24, refit=False, max_horizon=24).to_csv('peer.csv')",
    ),
}


def command_race(folder, command: str, script: str, peer: str, check) -> Race:
    compile_package()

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
    if name in ("predict", "update"):
        earlier, _ = split_off(history, 24)
        history[history["ds"] > earlier["ds"].max()].to_csv(path / "day.csv", index=False)
        default_forecaster(24).fit(earlier).save(path / "default")

    def is_accurate(_) -> bool:
        is_model = name in ("fit", "update")
        table = fc.load(path / "ours").predict() if is_model else pd.read_csv(path / "ours.csv")
        if name != "backtest":
            return as_accurate(peer.predict(24), actual, slack=0.25)(table)
        expected = peer.cross_validation(history, 10, 24, refit=False, max_horizon=24)
        expected = expected.sort_values(["unique_id", "ds"])
        table = table.sort_values(["unique_id", "ds"])  # the command sorts its ids as text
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


def check_race(count: int, options: Options) -> Race:
    folder, table = tempfile.TemporaryDirectory(), meters(count, 2000)
    table.loc[1000, "y"] *= 10
    table.to_csv(Path(folder.name, "history.csv"), index=False)
    script = f"import pandas as pd\n{getsource(faulty_rows)}{HISTORY}"

    def finds_the_spike(_) -> bool:
        ours, theirs = (pd.read_csv(Path(folder.name, f"{each}.csv")) for each in ("ours", "peer"))
        return ours["first"].tolist() == theirs["ds"].tolist() == [str(table["ds"][1000])]

    command = "check history.csv --target y --id unique_id --output ours.csv"
    script += "faulty_rows(table).to_csv('peer.csv')"
    race = command_race(folder, command, script, "pandas", finds_the_spike)
    race.peers["pandas"]()
    return race


def draw_forecasting(name: str, pick):
    race = check_race if name == "check" else partial(forecasting_race, name)
    return f"command/{name}/{(count := pick(1, 7))}x2000", partial(race, count)


def draw_scoring(kind: str, pick):
    rows = pick(300, 300_000)
    return f"command/score/{rows}/{kind}", partial(scoring_race, rows, kind)


for _name in (*FORECASTING, "check"):
    register_draws(partial(draw_forecasting, _name), 1)
for _kind in ("csv", "parquet"):
    register_draws(partial(draw_scoring, _kind), 1)
