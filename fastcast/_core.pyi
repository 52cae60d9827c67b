from typing import Any, ClassVar, Self

from numpy.typing import NDArray

_Array = NDArray[Any]

def instruction_sets() -> list[str]: ...

class Activation:
    identity: ClassVar[Activation]
    relu: ClassVar[Activation]
    tanh: ClassVar[Activation]
    sigmoid: ClassVar[Activation]
    sin: ClassVar[Activation]
    cube: ClassVar[Activation]

class _RowProgram:
    @classmethod
    def polynomial(
        cls,
        isa: str,
        scaling: _Array,
        segments: _Array,
        stems: _Array,
        has_bias: bool,
        readout: _Array | None,
        /,
    ) -> Self: ...
    @classmethod
    def elm(
        cls,
        isa: str,
        scaling: _Array,
        weights: _Array,
        bias: _Array,
        activation: Activation,
        readout: _Array | None,
        /,
    ) -> Self: ...
    def __call__(self, X: _Array, out: _Array, threads: int, /) -> bool: ...
    def try_run(self, X: object, threads: int, /) -> _Array | None: ...

class RowProgram32(_RowProgram): ...
class RowProgram64(_RowProgram): ...

class GramSum:
    def __init__(self, isa: str, columns: int, /) -> None: ...
    def add(
        self, left: _Array, right: _Array, shift: _Array, root_weight: _Array | None, threads: int
    ) -> None: ...
    def total(self) -> _Array: ...

class TransformerProgram:
    def __init__(
        self,
        isa: str,
        architecture: object,
        mean: _Array,
        scale: _Array,
        positions: _Array,
        layers: list[tuple[_Array, _Array]],
        folded: bool,
        /,
    ) -> None: ...
    def run(self, past: _Array, future: _Array, out: _Array, threads: int, /) -> bool: ...

class _Runs:
    def simulate(
        self,
        y_past: _Array,
        u_past: _Array,
        u: _Array,
        out: _Array,
        valid_steps: _Array,
        threads: int,
        /,
    ) -> None: ...
    def slopes(self, y: _Array, u: _Array, steps: int, /) -> _Array: ...

class Simulator(_Runs):
    def __init__(
        self,
        program: RowProgram64,
        y_taps: list[int],
        u_taps: list[int],
        u_channels: int,
        y_depth: int,
        u_depth: int,
        latent: int,
        difference: bool,
        limit: float,
        /,
    ) -> None: ...
    def normal_equations(
        self, y: _Array, u: _Array, errors: _Array, gain: _Array, lengths: _Array, nodes: bool, /
    ) -> tuple[_Array, _Array]: ...

class Stepper(_Runs):
    def __init__(
        self,
        simulator: Simulator,
        encoder: RowProgram64 | None,
        decoder: RowProgram64 | None,
        rls: object,
        filter: object,
        /,
    ) -> None: ...
    def predict(self, u: object, out: object, /) -> _Array | None: ...
    def step(self, u: object, out: object, /) -> _Array | None: ...
    def observe(self, y: object, u: object, /) -> bool: ...
    def learn(self, y: object, u: object, /) -> bool: ...
    def follow(self, y: _Array, u: _Array, out: _Array, /) -> int: ...
    def history(self) -> tuple[_Array, _Array]: ...
    def reset(self, y: _Array, u: _Array, covariance: _Array | None = None, /) -> None: ...
    def learned(self) -> _Array | None: ...
    def covariances(self) -> tuple[_Array, _Array] | None: ...
    def triangle(self) -> _Array | None: ...
    def copy(self) -> Stepper: ...

class Controller:
    observer: Any
    last: _Array
    residual: _Array
    elapsed: int
    status: int
    converged: bool
    iterations: int
    def __init__(self, model: Simulator, observer: Stepper, plan: object, /) -> None: ...
    def solve(self, setpoint: object, out: object, measured: object, /) -> _Array | None: ...
    def observe(self, y: object, u: object, /) -> bool: ...
    def restart(self, last: _Array, residual: _Array, plan: _Array, /) -> None: ...
    def planned(self) -> _Array: ...
    def predicted(self) -> _Array: ...

class WindowKernels:
    def __init__(self, isa: str, /) -> None: ...
    def statistics(self, windows: object, table: _Array, /) -> _Array: ...
    def scaled_statistics(
        self, windows: object, table: _Array, scaling: object, /
    ) -> tuple[_Array, _Array]: ...
    def profiles(self, values: _Array, bounds: _Array, season: int, /) -> _Array: ...
    def theta(self, plan: object, windows: object, /) -> tuple[_Array, _Array]: ...
    def network_quantiles(self, plan: object, tables: object, /) -> _Array: ...
    def mix_quantiles(self, quantiles: _Array, mix: object, out: _Array, /) -> None: ...
    def blend(self, plan: object, out: _Array, /) -> None: ...
    def logarithms(self, values: _Array, /) -> _Array: ...
    def standardise(self, plan: object, past: _Array, response: _Array, /) -> _Array: ...
    def train_network(
        self, plan: object, start: _Array, tables: object, answers: _Array, schedule: object, /
    ) -> _Array: ...
