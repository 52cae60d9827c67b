import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import fastcast as fc
from fastcast.series.assembly import build_panel
from fastcast.series.frames import open_table
from fastcast.series.rows import read_rows


def assert_close(actual, expected, tolerance):
    """Equal to within a share of the largest expected value."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    scale = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False)


def run_python(code, *arguments, without=(), **options):
    """The output of a fresh interpreter, in which the modules `without` cannot be imported."""
    blocker = f"""
        import sys
        class Blocker:
            def find_spec(self, name, path=None, target=None):
                if name in {tuple(without)!r}:
                    raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)
        sys.meta_path.insert(0, Blocker())
    """
    script = textwrap.dedent(blocker) + textwrap.dedent(code)
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def load_table(rows=1500, freq="h", seed=0, start="2023-01-02", tz=None):
    """Positive load with a daily shape, driven by a temperature that is known ahead."""
    rng, t = np.random.default_rng(seed), np.arange(rows)
    temperature = 15 + 8 * np.sin(t / 37 + seed) + rng.normal(size=rows)
    load = (
        100 + 20 * np.sin(2 * np.pi * t / 24) + 2 * np.abs(temperature - 15) + rng.normal(size=rows)
    )
    time = pd.date_range(start, periods=rows, freq=freq, tz=tz)
    return pd.DataFrame({"time": time, "load": load.round(3), "temperature": temperature.round(2)})


def meters(count=3, rows=400):
    tables = [
        load_table(rows, seed=i).eval(f"load = load * {10.0 ** (i % 3)}") for i in range(count)
    ]
    return pd.concat(
        [table.assign(meter=f"m{i:03d}") for i, table in enumerate(tables)], ignore_index=True
    )


def tiny_transformer(**changes):
    sizes = {"d_model": 8, "n_heads": 2, "encoder_layers": 1, "decoder_layers": 1, "epochs": 1}
    make = fc.Transformer.classic if changes.pop("classic", False) else fc.Transformer
    return make(**sizes | {"device": "cpu"} | changes)


def driven_plant(steps=1500, seed=0, noise=0.0):
    """(y, u) of a stable plant with two outputs and one input, quadratic in its delayed values."""
    rng = np.random.default_rng(seed)
    u, y = rng.uniform(-1, 1, (steps, 1)), np.zeros((steps, 2))
    for t in range(2, steps):
        y[t, 0] = 0.6 * y[t - 1, 0] - 0.2 * y[t - 2, 1] + 0.5 * u[t, 0] + 0.1 * y[t - 1, 1] ** 2
        y[t, 1] = 0.5 * y[t - 1, 1] + 0.3 * y[t - 1, 0] * u[t - 1, 0] + 0.2 * u[t - 2, 0]
    return y + noise * rng.normal(size=y.shape), u


def lorenz(steps, dt=0.025, **tolerances):
    """A run of the Lorenz system on its attractor."""
    start, times = (
        [17.67715816276679, 12.931379185960404, 43.91404334248268],
        np.arange(steps + 200),
    )

    def slope(_, v):
        return 10 * (v[1] - v[0]), v[0] * (28 - v[2]) - v[1], v[0] * v[1] - 8 / 3 * v[2]

    return solve_ivp(slope, (0, times[-1] * dt), start, t_eval=times * dt, **tolerances).y.T[200:]


def panel(values, freq="D", start="2020-01-06"):
    """A long table of the rows of a matrix."""
    count, rows = values.shape
    time = pd.date_range(start, periods=rows, freq=freq)
    return pd.DataFrame(
        {"id": np.arange(count).repeat(rows), "time": np.tile(time, count), "y": values.ravel()}
    )


def history_of(forecaster, table):
    """The whole table as a fitted forecaster reads it, in a panel."""
    schema, opened = forecaster.fitted_.schema, open_table(table)
    return build_panel(schema, read_rows(schema, opened, schema.keys(opened)))
