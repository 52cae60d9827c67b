"""The class of every command."""

from typing import Any

from typer.core import TyperCommand


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer 0.16, on a recent Click, passes None for a required value that is missing."""
        rest = super().parse_args(ctx, args)
        for each in () if ctx.resilient_parsing else self.params:
            if each.required and ctx.params.get(each.name) is None:
                ctx.fail(f"Missing {each.param_type_name} '{max(each.opts, key=len)}'.")
        return rest
