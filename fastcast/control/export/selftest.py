"""Chooses an export's arithmetic by its rounding errors, and fills in the self-test."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastcast.control.export.program import Program
from fastcast.control.export.rounding import steps_before_chaos
from fastcast.control.export.source import table
from fastcast.control.export.trials import HOLD, STEPS, Example, FreeRun
from fastcast.control.ranges import Ranges
from fastcast.support.checks import SINGLE, Array

# Bounds on the error, as shares of an output's range. Past the first, floats are paired. Past the
# second, the type cannot hold the model. Real errors are mostly under a tenth of their bound.
_PAIRED_ABOVE, _MOST_ERROR = 3e-4, 1e-2
# The self-test looks at about so many rows of the free run.
_CHECKS = 50


@dataclass(frozen=True)
class SelfTest:
    """
    Attributes:
        tolerance, run_tolerance: Of the example, and of each step of the free run.
        error: The bound on each channel's error that the type is to blame for, over its range.
    """

    program: Program
    example: Example
    run: FreeRun
    tolerance: Array
    run_tolerance: Array
    error: Array

    @classmethod
    def of(cls, program: Program, rows: tuple[Array, Array], limits: Array | None) -> "SelfTest":
        """Its program is the given one, with floats paired if single ones would drift."""
        ranges, example = Ranges.of(program.plan, rows, limits), Example.of(program, *rows)
        run, size = FreeRun.of(program, example, ranges), ranges.size[: program.plan.y_channels]
        # However well the model is computed, the caller's numbers must resolve the signals.
        resolution = np.finfo(program.real).eps * np.abs(ranges.middle) / ranges.size
        bounds, start = run.bounds(program)
        shares = (bounds / size).max(axis=1)
        judged = steps_before_chaos(shares)

        def judge(program: Program, bounds: Array) -> "SelfTest":
            tolerance = example.tolerance(program)
            error = np.vstack([tolerance, bounds[:judged], start[:judged]]).max(axis=0) / size
            error = np.append(error, resolution[len(size) :])
            steps = max(judged, np.count_nonzero((bounds <= _MOST_ERROR * size).all(axis=1)))
            tolerances = (np.minimum(each, size) for each in (tolerance, bounds[:steps]))
            return cls(program, example, run, *tolerances, error)  # type: ignore[call-arg]

        plain = judge(program, bounds)
        error = max(plain.error.max(), _at_full_length(shares) if judged == len(shares) else 0)
        if program.real != SINGLE or error <= _PAIRED_ABOVE:
            return plain
        paired = replace(program, is_paired=True)
        return judge(paired, run.bounds(paired).arithmetic)

    @property
    def is_too_coarse(self) -> bool:
        return bool(self.error.max() > _MOST_ERROR)

    def fields(self, name: str) -> dict[str, Any]:
        example, every = self.example, max(1, len(self.run_tolerance) // _CHECKS)
        steps, rows = len(self.run_tolerance) // every * every, len(example.expected)
        checked, is_latent = slice(every - 1, steps, every), self.program.plan.latent
        vectors = {
            "Y": example.y,
            "U": example.u,
            "EXPECTED": example.expected,
            "TOLERANCE": self.tolerance,
            "LEVELS": self.run.levels[: 1 + steps // HOLD],
            "RUN": self.run.expected[checked],
            "RUN_TOLERANCE": self.run_tolerance[checked],
        }
        # C has no empty arrays.
        tables = (
            table(key, each.ravel() if each.size else np.zeros(1), self.program.real)
            for key, each in vectors.items()
        )
        start = f"{name}_init(&state, Y, U{', Y_START' if is_latent else ''})"
        return {
            "y_start": len(example.y) - rows,
            "u_start": len(example.u) - rows,
            "rows": rows,
            "steps": steps,
            "hold": HOLD,
            "every": every,
            "is_too_coarse": int(self.is_too_coarse),
            "start_example": start,
            "start_run": f"{name}_reset(&state, U)" if is_latent else start,
            "vectors": "\n\n".join(tables),
        }


def _at_full_length(errors: Array) -> float:
    """A run may end early, as when it leaves the range. Its drift would have gone on growing."""
    if len(errors) < 2 or not np.isfinite(errors[-1]):
        return np.inf
    growth = errors[-1] / max(errors[len(errors) // 2 - 1], np.finfo(SINGLE).tiny)
    return float(errors[-1] * growth ** np.log2(STEPS / len(errors)))
