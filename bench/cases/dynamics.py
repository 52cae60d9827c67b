"""R1 and R2, the speed of a dynamical model; A7 to A9, its accuracy."""

import subprocess
import tempfile
from functools import cache, partial
from itertools import product
from pathlib import Path

import derrom
import numpy as np
import pandas as pd

import fastcast as fc
from bench.case import Figure, Options, Race, register
from bench.cases.identification import silverbox_rows
from bench.numpy_narx import NumpyNARX
from bench.systems import lorenz
from bench.timing import latencies
from tests.plants import run_error

ALPHA = 2.5e-6


def ngrc(**changes):
    """Next-generation reservoir computing, as in Gauthier et al. 2021."""
    settings = {
        "alpha": ALPHA,
        "difference": True,
        "standardize": False,
        "loss": "one_step",
    } | changes
    return fc.NARX([2, 1], features=fc.PolynomialFeatures(2), **settings)


@cache
def fitted():
    run = lorenz(2000, method="RK23")
    return run, ngrc().fit(run)


def steppers():
    from reservoirpy.nodes import NVAR, Ridge

    run, model = fitted()
    nvar, readout = NVAR(delay=2, order=2, strides=1), Ridge(ridge=ALPHA)
    readout.fit(nvar.run(run[:-1])[1:], np.diff(run, axis=0)[1:])
    state = [run[-1]]

    def peer():
        # Stepping the two nodes by hand is faster than reservoirpy's own Model.
        state[0] = state[0] + readout.step(nvar.step(state[0]))
        return state[0]

    return model.stepper(run), peer


def in_numpy() -> NumpyNARX:
    """The same model, with its lags from the newest and the increment folded in."""
    twin = NumpyNARX(ngrc().set_params(lags=2).fit(fitted()[0]))
    twin.weights = twin.weights.copy()
    twin.weights[1:4] += np.eye(3)
    return twin


def step_race(options: Options) -> Race:
    (stepper, peer), twin = steppers(), in_numpy()
    state = twin.state_after(fitted()[0])

    def step():
        nonlocal state
        output = twin.output(state)
        state = np.concatenate([output, state[:3]])
        return output

    return Race(stepper.step, {"reservoirpy": peer}, 30, tolerance=1e-5, beside={"NumPy": step})


def step_latency(options: Options) -> list[Figure]:
    (stepper, peer), out = steppers(), np.empty(3)
    budget = np.median(latencies(peer, 5000)) * 1e9 / 5
    python = np.array(latencies(partial(stepper.step, None, out), options.rows(200_000))) * 1e9
    figures = []
    for name, times in (("Python", python), ("C", _latencies_in_c())):
        for share in (50, 99, 99.9):
            limit = budget if (name, share) == ("Python", 99.9) else None
            figures.append(
                Figure(f"{name}, percentile {share}, ns", np.percentile(times, share), limit)
            )
    return figures


def _latencies_in_c():
    run, model = fitted()
    with tempfile.TemporaryDirectory() as folder:
        source, program = fc.export_c(model, folder)[1], Path(folder, "latency")
        harness = Path(__file__).parent.parent / "step_latency.c"
        subprocess.run(
            ["cc", "-O2", "-I", folder, source, harness, "-lm", "-o", program], check=True
        )
        past = " ".join(map(str, run[-2:].ravel()))
        done = subprocess.run([program], input=past, capture_output=True, text=True, check=True)
    return np.array(done.stdout.split(), float)


def free_run_race(runs: int, target: float, options: Options) -> Race:
    run, model = fitted()
    peer = derrom.estimator(
        DE_l=2,
        full_hist=True,
        intercept=True,
        NL_transformer=derrom.transformers.polynomial_features(2),
    )
    peer.fit([run])
    readout = model.plan_.row.readout
    peer.w = np.vstack([readout.weights[1:], readout.intercept])
    peer.w[3:6] += np.eye(3)  # the same model, with the increment folded in
    starts = np.stack([run[i : i + 2] for i in range(runs)])
    steps = options.rows(5000 if runs == 1 else 1000)
    expected = peer.forecast(run, 22)[2:]
    twin = in_numpy()
    batched = partial(twin.free_runs, starts[:, ::-1].reshape(runs, -1), steps)

    def agrees(result) -> bool:
        """Chaos parts them after a while, so only the first steps are compared."""
        as_numpy = np.allclose(result[:, :20], batched()[:, :20], atol=1e-5)
        return as_numpy and np.allclose(result[0, :20], expected, atol=1e-6)

    return Race(
        lambda: model.simulate(starts, steps=steps),
        {"derrom, a run at a time": lambda: peer.forecast(run, steps + 2)},
        target,
        tolerance=None,
        check=agrees,
        per=runs * steps,
        peer_per=steps,
        beside={"NumPy, all runs at once": batched},
    )


def best_of(models, y, u, within=1.0):
    """By the free-run error on the last quarter of the training data; refitted on all of it.

    Each trial sees only the stretches where y stays `within` this share of its peak.
    """
    cut = 3 * len(y) // 4
    peaks = np.flatnonzero(np.abs(y[:cut]) > within * np.abs(y).max())
    calm = [[part[1:] for part in np.split(each[:cut], peaks) if len(part) > 1] for each in (y, u)]
    best = min(models, key=lambda m: run_error(m.fit(*calm), y[cut - 50 :], u[cut - 50 :]))
    return best.fit(y, u)


def silverbox(options: Options) -> list[Figure]:
    """The benchmark is known to test beyond its training amplitude, so the lags are chosen by how
    well they extrapolate within the training data."""
    y, u = silverbox_rows(options)
    models = [fc.NARX(lags, features=fc.PolynomialFeatures(3)) for lags in range(2, 7)]
    model = best_of(models, y[40_650:105_712], u[40_650:105_712], within=0.6)
    tests = {
        "multisine": (105_712, 127_400, 0.30),
        "arrow": (100, 40_575, 0.80),
        "arrow within range": (100, 32_100, 0.32),
    }
    three = fc.NARX(3, features=fc.PolynomialFeatures(3)).fit(y[40_650:105_712], u[40_650:105_712])
    figures = [Figure("lags chosen", model.lags)]
    for name, (first, last, target) in tests.items():
        chosen, fixed = (
            1000 * run_error(each, y[first:last], u[first:last]) for each in (model, three)
        )
        figures += [
            Figure(f"{name}, RMSE in mV", chosen, target),
            Figure(f"{name}, with 3 lags", fixed),
        ]
    return figures


def tanks(options: Options) -> list[Figure]:
    table = pd.read_csv(options.file("cascaded_tanks_dataBenchmark.csv"))
    u, y, u_test, y_test = (table[name].to_numpy() for name in ("uEst", "yEst", "uVal", "yVal"))
    features = [fc.PolynomialFeatures(2), fc.PolynomialFeatures(3), fc.ELMFeatures(300)]
    spans = [
        ([1], [0, 3, 6, 10, 15, 20, 28, 36, 48]),
        ([1, 4, 12], [1, 4, 8, 16, 32]),
        ([1, 8], [2, 6, 12, 24]),
        (2, None),
        (4, None),
        (8, None),
    ]
    models = [
        fc.NARX(*lags, features=each, difference=True) for lags, each in product(spans, features)
    ]
    return [Figure("RMSE in V", run_error(best_of(models, y, u), y_test, u_test), 0.40)]


def lorenz_forecast(options: Options) -> list[Figure]:
    train, test, apart = 400, round(1.104 / 0.025), 400
    run = lorenz(11 * apart + test, method="RK23")
    unit, fits, forecasts = np.sqrt(run.var(axis=0).sum()), [], []
    for start in range(0, 10 * apart, apart):
        seen, future = np.split(run[start : start + train + 2 + test], [train + 2])
        model = ngrc().fit(seen)
        fits.append(np.sqrt(np.nanmean((model.predict(seen) - seen) ** 2)) / unit)
        forecasts.append(np.sqrt(np.mean((model.simulate(seen, steps=test) - future) ** 2)) / unit)
    return [
        Figure("training error", np.median(fits), 1.1e-4),
        Figure("forecast error", np.median(forecasts), 2.5e-3),
    ]


register("R1/step", step_race)
register("R1/latency", step_latency)
register("R2/one-run", partial(free_run_race, 1, 300))
register("R2/1024-runs", partial(free_run_race, 1024, 2000))
register("A7", silverbox, "full")
register("A8", tanks, "full")
register("A9", lorenz_forecast)
