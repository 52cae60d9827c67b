"""The commands that take any saved model."""

import fastcast as fc
from fastcast.cli import options as o
from fastcast.cli.output import print_facts


def info(model: o.ModelFile, as_json: o.Json = False) -> None:
    """Show what a saved model is, and what its fit chose."""
    loaded = fc.load(model)
    print_facts({"kind": type(loaded).__name__} | loaded.info(), as_json)
