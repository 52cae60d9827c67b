"""A wrong argument is refused by its own name, before any work."""

import sys

import pytest


@pytest.mark.parametrize(
    "line",
    [
        "predict model --at",
        "score model load.csv -o out --at",
        "backtest load.csv --target load --horizon 2 --start",
    ],
)
@pytest.mark.parametrize(
    "day, problem", [("01/02/2024", "ambiguous"), ("31/02/2024", "no possible")]
)
def test_a_doubtful_date(run, line, day, problem):
    assert run(f"{line} {day}", 1).startswith(f"error: {line.split()[-1]} '{day}' is {problem}")


def test_a_report_that_needs_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    (line,) = run("demo --report r.html", 1).splitlines()
    assert line.startswith("error: A report") and "[report]" in line


def test_an_export_to_two_places(run):
    assert "Say where to write once" in run("export model one --output other", 2)
