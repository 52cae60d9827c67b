"""S1 to S8: the accuracy and the time of system identification."""

import time
from functools import partial

import numpy as np
import pandas as pd

import fastcast as fc
from bench.case import Figure, Options, Race, Unavailable, register
from bench.suite.runs import without_notes
from tests import chaos, plants
from tests.plants import percent_error, run_error

_SEEDS = range(5)
_CHAOS_ROWS, _CHAOS_STARTS, _CHAOS_STEPS = 10_000, 8, 3000


def identified(*rows, seed=0):
    began = time.perf_counter()
    return fc.identify(*rows, random_state=seed), time.perf_counter() - began


def silverbox_rows(options: Options):
    table = pd.read_csv(options.file("silverbox_SNLS80mV.csv"))[["V2", "V1"]].dropna()
    return table.to_numpy().T


def record_figures(training, tests, unit: str, most_seconds=None, lead=50) -> list[Figure]:
    """Each test is its rows, its target and the best published error."""
    model, seconds = identified(*training)
    gain = {"V": 1, "mV": 1000, "mm": 1000}[unit]
    with without_notes():
        errors = {name: gain * run_error(model, *each[0], lead) for name, each in tests.items()}
    return [
        Figure(f"{name}, RMSE in {unit}", errors[name], target, beside={"published": published})
        for name, (_, target, published) in tests.items()
    ] + [Figure("seconds", seconds, most_seconds)]


def silverbox(options: Options) -> list[Figure]:
    rows = silverbox_rows(options)
    tests = {
        "multisine": (rows[:, 105_712:127_400], 0.22, 0.301),
        "arrow": (rows[:, 100:40_575], 0.26, 0.26),
        "arrow within range": (rows[:, 100:32_100], 0.22, 0.259),
    }
    return record_figures(rows[:, 40_650:105_712], tests, "mV")


def wiener_hammerstein(options: Options) -> list[Figure]:
    rows = pd.read_parquet(options.file("wiener_hammerstein_2009.parquet"))[["y", "u"]].to_numpy().T
    tests = {"test": (rows[:, 105_200:184_000], 0.24, 0.241)}
    return record_figures(rows[:, 5200:105_200], tests, "mV", 60)


def emps(options: Options) -> list[Figure]:
    training, test = (
        pd.read_parquet(options.file(f"emps_{part}.parquet"))[["qm", "vir"]].to_numpy().T
        for part in ("train", "test")
    )
    return record_figures(training, {"test": (test, 4.5, 2.64)}, "mm", lead=20)


def cascaded_tanks(options: Options) -> list[Figure]:
    table = pd.read_csv(options.file("cascaded_tanks_dataBenchmark.csv"))
    training, test = (table[[f"y{part}", f"u{part}"]].to_numpy().T for part in ("Est", "Val"))
    return record_figures(training, {"test": (test, 0.30, 0.306)}, "V")


def simulated(plant, noise: float, target: float, options: Options) -> list[Figure]:
    training, test = plants.logs(plant, noise)
    fits = [identified(*training, seed=seed) for seed in _SEEDS[: 1 if options.quick else None]]
    with without_notes():
        errors = [percent_error(model, *test) for model, _ in fits]
    return [
        Figure(f"% of spread, worst of {len(fits)} seeds", max(errors), target),
        Figure("seconds, the longest", max(seconds for _, seconds in fits), 3),
    ]


def valid_steps(system, target: float, options: Options) -> list[Figure]:
    y = system(_CHAOS_ROWS + (_CHAOS_STARTS + 1) * _CHAOS_STEPS // 2, seed=0)
    model, seconds = identified(y[:_CHAOS_ROWS])
    valid = []
    for start in _CHAOS_ROWS + _CHAOS_STEPS // 2 * np.arange(_CHAOS_STARTS):
        with without_notes():
            run = model.simulate(y[:start], steps=_CHAOS_STEPS, on_divergence="nan")
        squares = np.square(run - y[start : start + _CHAOS_STEPS]).reshape(_CHAOS_STEPS, -1)
        is_close = squares.mean(axis=1) < 0.4**2 * y.var(axis=0).mean()
        valid.append(np.argmin(np.append(is_close, False)))
    return [Figure("valid steps", np.median(valid), at_least=target), Figure("seconds", seconds)]


def one_fit(options: Options) -> list[Figure]:
    try:
        from bench.jax_sysid_peer import JaxSysidModel
    except ImportError:
        raise Unavailable("needs jax-sysid, which pins an old JAX: pip install jax-sysid") from None
    training, test = plants.logs(plants.spring, 0.05)
    results = []
    for seed in _SEEDS:
        # The peer's structure, which has feedthrough and looks for no dead time.
        ours = fc.StateSpace(2, 8, activation="tanh", delay=0, feedthrough=True, random_state=seed)
        for model in (ours, JaxSysidModel(2, 8, seed)):
            began = time.perf_counter()
            model.fit(*training)
            with without_notes():
                results.append((time.perf_counter() - began, percent_error(model, *test)))
    (seconds, error), (peer_seconds, peer_error) = np.median(
        np.reshape(results, (-1, 2, 2)), axis=0
    )
    return [
        Figure("seconds", seconds, beside={"jax-sysid": peer_seconds}),
        Figure("times faster", peer_seconds / seconds, at_least=30),
        Figure("% of spread", error, peer_error, beside={"jax-sysid": peer_error}),
    ]


def term_race(options: Options) -> Race:
    y, u = silverbox_rows(options)[:, 40_650:60_650]
    return sparse_race(y, u, lags=5, degree=3, count=20, target=5)


def sparse_race(y, u, lags: int, degree: int, count: int, target: float) -> Race:
    from fastcan import FastCan
    from sklearn.preprocessing import PolynomialFeatures

    closed_form = {"alpha": 0, "loss": "one_step", "standardize": False}
    model = fc.NARX(lags, lags, features=fc.PolynomialFeatures(degree), terms=count, **closed_form)

    def peer():
        lagged = [y[lags - lag : len(y) - lag] for lag in range(1, lags + 1)]
        lagged += [u[lags - lag : len(u) - lag] for lag in range(lags)]
        expansion = PolynomialFeatures(degree, include_bias=False)
        terms = expansion.fit_transform(np.column_stack(lagged))
        chosen = terms[:, FastCan(count, verbose=0).fit(terms, y[lags:]).indices_]
        chosen = np.column_stack([chosen, np.ones(len(chosen))])
        return chosen, np.linalg.lstsq(chosen, y[lags:])[0]

    def has_its_terms(fitted) -> bool:
        chosen, weights = peer()
        return np.allclose(fitted.predict(y, u)[lags:], chosen @ weights, rtol=0, atol=1e-10)

    peers = {"fastcan": peer}
    return Race(lambda: model.fit(y, u), peers, target, tolerance=None, check=has_its_terms)


register("S1", silverbox, "full")
register("S2", wiener_hammerstein, "full")
register("S3", emps, "full")
register("S4", cascaded_tanks, "full")
register("S5/spring", partial(simulated, plants.spring, 0.05, 1))
register("S5/dead-time", partial(simulated, plants.dead_time, 0.05, 1), "full")
register("S5/four-tanks", partial(simulated, plants.four_tanks, 0.05, 1.5), "full")
register("S5/integrator", partial(simulated, plants.integrator, 0.01, 3), "full")
register("S6/lorenz-96", partial(valid_steps, chaos.lorenz96, 60), "full")
register("S6/mackey-glass", partial(valid_steps, chaos.mackey_glass, 800), "full")
register("S6/kuramoto-sivashinsky", partial(valid_steps, chaos.kuramoto_sivashinsky, 80), "full")
register("S7", one_fit, "full", apart=True)
register("S8", term_race, "full")
