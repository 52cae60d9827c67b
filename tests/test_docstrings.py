"""Every public name has a docstring, and each class and function an example that holds."""

import doctest
import inspect
from functools import cached_property

import pytest

import fastcast as fc
from fastcast.batch import fit_ridge
from fastcast.forecast.evaluation.results import Backtest

PUBLIC = [*(getattr(fc, name) for name in fc.__all__), fit_ridge]
CLASSES = [*filter(inspect.isclass, PUBLIC), Backtest]


def name_of(public):
    return public.__name__


@pytest.mark.parametrize("public", PUBLIC, ids=name_of)
def test_the_example_of_a_public_name_holds(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # It starts with no names, so that a reader can paste it as it stands.
    example = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, 0)
    report = []
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert attempted
    assert not failed, "".join(report)


@pytest.mark.parametrize("kind", CLASSES, ids=name_of)
def test_public_methods_and_properties_have_docstrings(kind):
    members = inspect.getmembers(
        kind, lambda each: inspect.isroutine(each) or isinstance(each, property | cached_property)
    )
    # As in help(), a method that overrides another may share its docstring.
    bare = [name for name, member in members if name[0] != "_" and not inspect.getdoc(member)]
    assert bare == []
