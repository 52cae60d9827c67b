"""The fastcast command. Each command imports what it needs when it runs, so that help is quick."""

import atexit
import gc
import sys
import warnings
from typing import Annotated, Any, NoReturn

import typer

import fastcast
from fastcast.cli import backtesting, fitting, forecasting, identifying, models
from fastcast.cli.command import Command

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command(cls=Command)(backtesting.demo)
app.command(cls=Command)(fitting.check)
app.command(cls=Command)(fitting.fit)
app.command(cls=Command)(fitting.update)
app.command(cls=Command)(forecasting.predict)
app.command(cls=Command)(forecasting.aggregate)
app.command(cls=Command)(forecasting.sample)
app.command(cls=Command)(forecasting.explain)
app.command(cls=backtesting.BacktestCommand)(backtesting.backtest)
app.command(cls=Command)(identifying.identify)
app.command(cls=Command)(models.score)
app.command(cls=Command)(models.export)
app.command(cls=Command)(models.info)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fastcast {fastcast.__version__}, {fastcast.get_backend()} back end")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and stop.")
    ] = False,
) -> None:
    """Fast multivariate, multi-step forecasting. Try `fastcast demo`.

    Exit codes: 0 done, 1 a problem with a file or a value, 2 a malformed command line.
    """


def main(arguments: list[str] | None = None) -> None:
    def show_note(message: Any, *where: Any, **details: Any) -> None:
        print(f"note: {message}", file=sys.stderr)

    if arguments is None:
        _collect_less()
    with warnings.catch_warnings():
        warnings.showwarning = show_note
        warnings.simplefilter("always", fastcast.DataWarning)
        try:
            app(arguments, prog_name="fastcast")
        except (ValueError, TypeError, OSError, ImportError, RuntimeError) as error:
            _fail(str(error))
        except OverflowError as error:
            _fail(f"A number is too large ({error}). Check the sizes and steps in the options.")
        except MemoryError:
            _fail("There is not enough memory. Use a smaller table, horizon or model.")


def _collect_less() -> None:
    """Imports make some 100,000 lasting objects. Searching them for garbage, as they load and again
    at exit, would take a fifth of a short command."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _fail(message: str) -> NoReturn:
    print("error:", *message.splitlines(), file=sys.stderr)
    raise SystemExit(1) from None
