"""Tests share code through helper modules, so that each can move or go without the others."""

import ast
from pathlib import Path


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            parent = f"{node.module}." if getattr(node, "module", None) else ""
            yield from (parent + alias.name for alias in node.names)


def test_tests_import_neither_each_other_nor_the_benchmark():
    offences = [
        f"{path.name} imports {name}"
        for path in Path(__file__).parent.rglob("*.py")
        for name in imported_names(path)
        if name.split(".")[0] == "bench" or ".test_" in f".{name}"
    ]
    assert offences == []
