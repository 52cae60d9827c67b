"""Feature maps, scores and fits as a capable user would write them, in NumPy and in JAX.

Each peer tries several ways of writing the sum and several block sizes, on the very rows that it
will be timed on, and keeps the fastest. That happens in its first call, which is never timed.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import combinations_with_replacement
from timeit import Timer
from typing import Any

import numpy as np
import scipy.linalg
import scipy.special

from fastcast.plans import monomials
from fastcast.plans.rows import ELM

UFUNCS = {
    "tanh": np.tanh,
    "sigmoid": scipy.special.expit,
    "relu": lambda z, out=None: np.maximum(z, 0, out=out),
    "sin": np.sin,
    "identity": np.positive,
}
BLOCKS = (125, 500, 2000, 8000, 32_000)
# XLA takes too long to compile a sum of more products than this, written out one by one.
_MOST_WRITTEN_OUT = 500

Run = Callable[[], Any]


def fastest(candidates: Callable[[], Iterable[Run]], quick: bool) -> Run:
    """A quick run keeps the first candidate."""

    @cache
    def chosen() -> Run:
        if quick:
            return next(iter(candidates()))
        # The first call compiles. Only those near the lead are then timed with more care.
        trials = [(min(Timer(run).repeat(2, 1)), run) for run in candidates()]
        lead = min(seconds for seconds, _ in trials)
        close = [run for seconds, run in trials if seconds < 2 * lead]
        return min(close, key=lambda run: min(Timer(run).repeat(3, 1)))

    return lambda: chosen()()


def block_sizes(rows: int, blocks: Iterable[int] = BLOCKS) -> list[int]:
    return sorted({min(size, rows) for size in blocks})


def monomial_factors(inputs: int, degree: int) -> np.ndarray:
    """(degree, monomials), in scikit-learn's order. Factor 0 is the constant."""
    terms = list(combinations_with_replacement(range(inputs + 1), degree))
    return np.array(terms, int).reshape(len(terms), degree).T.copy()


def monomials_of(x, factors, xp=np):
    x = xp.concatenate([xp.ones((*x.shape[:-1], 1), x.dtype), x], axis=-1)
    product = x.take(factors[0], axis=-1)
    for factor in factors[1:]:
        product *= x.take(factor, axis=-1)
    return product


def _nested_form(polynomial, weights, xp):
    """A function of rows that takes the last factor out of the sum. At degree 2 it is the quadratic
    form x Q x + b x, with one matrix product for all outputs."""
    inputs, degree, outputs = polynomial.n_inputs, polynomial.degree, weights.shape[1]
    stems = monomial_factors(inputs, degree - 1)
    places = {tuple(stem): at for at, stem in enumerate(stems.T)}
    table = np.zeros((len(places), outputs, inputs), weights.dtype)
    for term, weight in zip(monomial_factors(inputs, degree).T[1:], weights[1:], strict=True):
        table[places[tuple(term[:-1])], :, term[-1] - 1] = weight
    table = table.reshape(len(table), -1)

    def score(x):
        inner = (x if degree == 2 else monomials_of(x, stems[:, 1:], xp)) @ table[1:]
        inner += table[0]
        inner = inner.reshape(len(x), outputs, inputs)
        if xp is np:
            return np.einsum("rkj,rj->rk", inner, x) + weights[0]
        return (inner * x[:, None]).sum(axis=2) + weights[0]

    return score


def _features_by_column(expansion, dtype):
    """A function from rows to (features, rows), in which NumPy's loops run along the rows."""
    if isinstance(expansion, ELM):
        W, b = expansion.weights.T.astype(dtype), expansion.bias[:, None].astype(dtype)

    def features(x):
        out = np.empty((expansion.n_features, len(x)), dtype)
        out[0], rest = 1, out[int(expansion.include_bias) :]
        rest[: x.shape[1]] = x.T
        if isinstance(expansion, ELM):
            hidden = np.matmul(W, x.T, out=rest[x.shape[1] :])
            hidden += b
            UFUNCS[expansion.activation](hidden, out=hidden)
        else:
            for factor, source, to, length in monomials.segments(expansion).tolist():
                np.multiply(rest[factor], rest[source : source + length], rest[to : to + length])
        return out

    return features


def numpy_score(expansion, weights, intercept, X, quick: bool) -> Run:
    by_column = _features_by_column(expansion, weights.dtype)
    forms = [lambda x: (weights.T @ by_column(x)).T]
    if not isinstance(expansion, ELM) and expansion.degree > 1:
        forms.insert(0, _nested_form(expansion, weights, np))

    def score(form, size):
        rows, out = np.asarray(X), np.empty((len(X), len(intercept)), weights.dtype)
        for start in range(0, len(rows), size):
            np.add(form(rows[start : start + size]), intercept, out=out[start : start + size])
        return out

    sizes = block_sizes(len(X))
    return fastest(lambda: (partial(score, form, size) for form in forms for size in sizes), quick)


def numpy_fit(expansion, X, y, alpha: float, quick: bool) -> Run:
    """The normal equations of standardised inputs in float64, with no guard for their accuracy.
    NumPy computes only half of a symmetric product."""
    by_column = _features_by_column(expansion, float)

    def fit(size):
        x = np.asarray(X, float)
        mean, gain = x.mean(axis=0), 1 / x.std(axis=0)
        gram = cross = total = 0
        for start in range(0, len(x), size):
            features = by_column((x[start : start + size] - mean) * gain)
            gram += features @ features.T
            cross += features @ y[start : start + size]
            total += features.sum(axis=1)
        return _solved(gram, cross, total, y, alpha)

    return fastest(lambda: (partial(fit, size) for size in block_sizes(len(X), BLOCKS[1:4])), quick)


def _solved(gram, cross, total, y, alpha):
    gram = gram - np.outer(total, total / len(y)) + alpha * np.eye(len(gram))
    root = scipy.linalg.cho_factor(gram, check_finite=False)
    return scipy.linalg.cho_solve(root, cross - np.outer(total, y.mean(axis=0)), check_finite=False)


@cache
def _jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def _jitted(function, *arrays) -> Run:
    """Arrays in C order are handed to JAX beforehand. Any other is converted in each call."""
    jax = _jax()
    compiled = jax.jit(function)
    if all(isinstance(each, np.ndarray) and each.flags.c_contiguous for each in arrays):
        placed = jax.device_put(arrays)
        return lambda: compiled(*placed).block_until_ready()
    return lambda: compiled(*map(np.asarray, arrays)).block_until_ready()


def _over_blocks(function, size: int, x):
    jax, whole = _jax(), len(x) // size * size
    if size == len(x):
        return function(x)
    out = jax.lax.map(function, x[:whole].reshape(-1, size, x.shape[1])).reshape(whole, -1)
    return out if whole == len(x) else jax.numpy.concatenate([out, function(x[whole:])])


def _jax_nodes(layer, x):
    jax = _jax()
    known = {"tanh": jax.numpy.tanh, "sin": jax.numpy.sin, "identity": lambda z: z}
    activation = known.get(layer.activation) or getattr(jax.nn, layer.activation)
    return activation(x @ layer.weights.astype(x.dtype) + layer.bias.astype(x.dtype))


def _jax_features(expansion, x):
    jnp = _jax().numpy
    if isinstance(expansion, ELM):
        return jnp.hstack([x, _jax_nodes(expansion, x)])
    return monomials_of(x, monomial_factors(expansion.n_inputs, expansion.degree), jnp)


def _written_out(polynomial, weights, x):
    """Horner's rule on single columns, which XLA fuses into one loop."""
    terms = monomial_factors(polynomial.n_inputs, polynomial.degree).T
    places = {tuple(term[term > 0]): at for at, term in enumerate(terms)}

    def from_stem(stem, k):
        first = stem[-1] if stem else 1
        later = range(first, x.shape[1] + 1) if len(stem) < polynomial.degree else ()
        return sum(
            (x[:, j - 1] * from_stem((*stem, j), k) for j in later), weights[places[stem], k]
        )

    return _jax().numpy.stack([from_stem((), k) for k in range(weights.shape[1])], axis=1)


def _jax_forms(forms, X, quick: bool) -> Run:
    sizes = block_sizes(len(X), (*BLOCKS[1:], len(X)))
    calls = [partial(_over_blocks, form, size) for form in forms for size in sizes]
    return fastest(lambda: (_jitted(call, X) for call in calls), quick)


def jax_transform(expansion, X, quick: bool) -> Run:
    return _jax_forms([partial(_jax_features, expansion)], X, quick)


def jax_score(expansion, weights, intercept, X, quick: bool) -> Run:
    if isinstance(expansion, ELM):
        linear, nonlinear = np.split(weights, [expansion.n_inputs])
        forms = [lambda x: x @ linear + _jax_nodes(expansion, x) @ nonlinear]
    elif expansion.degree == 1:
        forms = [lambda x: x @ weights[1:] + weights[0]]
    else:
        forms = [
            lambda x: _nested_form(expansion, weights, _jax().numpy)(x),
            lambda x: _jax_features(expansion, x) @ weights,
        ]
        forms += [partial(_written_out, expansion, weights)] * (weights.size <= _MOST_WRITTEN_OUT)
    return _jax_forms([lambda x, form=form: form(x) + intercept for form in forms], X, quick)


def jax_fit(expansion, X, y, alpha: float, quick: bool) -> Run:
    """As `numpy_fit`, with the sums in JAX."""

    def sums(size, x, y):
        jax, whole = _jax(), len(x) // size * size
        x = x.astype(float)
        rows = jax.numpy.hstack([(x - x.mean(axis=0)) / x.std(axis=0), y, 1 + 0 * y[:, :1]])

        def of_block(block):
            features = _jax_features(expansion, block[:, : x.shape[1]])
            return features.T @ jax.numpy.hstack([features, block[:, x.shape[1] :]])

        blocks, rest = rows[:whole].reshape(-1, size, rows.shape[1]), of_block(rows[whole:])
        return jax.lax.scan(lambda total, block: (total + of_block(block), None), rest, blocks)[0]

    def candidate(size):
        run, n = _jitted(partial(sums, size), X, y), expansion.n_features

        def fit():
            total = np.asarray(run())
            return _solved(total[:, :n], total[:, n:-1], total[:, -1], y, alpha)

        return fit

    return fastest(lambda: map(candidate, block_sizes(len(X), BLOCKS[1:4])), quick)
