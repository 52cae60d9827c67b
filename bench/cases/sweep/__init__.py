"""Every feature through every interface, on seeded random shapes: `python -m bench sweep`."""

from bench.cases.sweep import (  # noqa: F401
    commands,
    control,
    dynamics,
    forecasting,
    frames,
    rows,
    transformer,
)
