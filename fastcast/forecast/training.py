"""Fitting an ensemble: screen the covariates, fit each member, then weigh them."""

from dataclasses import replace

from fastcast.backends import blas_threads, on_threads
from fastcast.forecast.combination import combine
from fastcast.forecast.ensemble import NAIVE, Ensemble
from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.event_fit import find_events
from fastcast.forecast.events import Event, without_events
from fastcast.forecast.holidays.effects import without_holidays
from fastcast.forecast.holidays.estimation import FEWEST_WEEKS, learn_holidays, rows_in_weeks
from fastcast.forecast.members.custom import is_custom
from fastcast.forecast.members.naive import SeasonalNaive
from fastcast.forecast.members.protocol import Fit, TooFewRows
from fastcast.forecast.month_days import learn_month_days, without_month_days
from fastcast.forecast.options import ModelOptions
from fastcast.forecast.screening import useful_channels
from fastcast.forecast.task import Task
from fastcast.series.panel import Panel
from fastcast.series.time.holidays import HolidayCalendar
from fastcast.support.notices import note, progress
from fastcast.transformer import Transformer

# The members are judged by these quantiles.
JUDGED_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def fit_ensemble(
    panel: Panel, task: Task, options: ModelOptions, calendar: HolidayCalendar | None = None
) -> Ensemble:
    """Raises TooFewRows if the history is too short for a lookback or a Transformer that the user
    asked for. Any other member that it is too short for is left out."""
    task, share = replace(task, quantiles=JUDGED_QUANTILES), options.held_back_share
    # These bring threads of their own, or may not be safe on ours.
    apart = [
        name
        for name, model in options.models.items()
        if is_custom(model) or isinstance(model, Transformer)
    ]
    with progress("Fitting", None):
        # Idle BLAS threads spin, and would take the cores from the kernels between solves.
        with blas_threads(1):
            holidays = learn_holidays(panel, task.calendar.axis, calendar) if calendar else None
            panel = without_holidays(panel, holidays)
            is_plain = options.is_classic or set(options.models) == {NAIVE}
            month_days = None if is_plain else learn_month_days(panel, task.calendar)
            panel = without_month_days(panel, month_days)
            panel, events, channels = _with_covariates_chosen(panel, task, options)
            validator = Validator(panel.with_channels(channels), task, share)

            def fit(name: str) -> Fit | None:
                model = options.models[name]
                try:
                    return options.fit(
                        name, Validator(panel, task, share) if is_custom(model) else validator
                    )
                except TooFewRows:
                    if options.settings.lookback or isinstance(model, Transformer):
                        raise
                    return None

            together = [name for name in options.models if name not in apart]
            tried = dict(zip(together, on_threads(fit, together), strict=True))
        tried |= {name: fit(name) for name in apart}
    fits = {name: each for name in options.models if (each := tried[name])}
    if options.label != "auto" and (failed := [name for name in tried if name not in fits]):
        instead = "+".join(fits) or "seasonal naive"
        note(
            f"The history is too short, or too broken up, for {'+'.join(failed)}. Using {instead}."
        )
    fits = fits or {NAIVE: validator.run(SeasonalNaive(task.season))}
    with blas_threads(1):
        ensemble = combine(options.label, fits, validator, channels, options.settings.lookback)
    # A series that the fit never saw tells its ordinary week by the rows that a forecast reads.
    weeks = rows_in_weeks(task.calendar.axis, FEWEST_WEEKS) if holidays else 0
    return replace(
        ensemble,
        events=events,
        holidays=holidays,
        month_days=month_days,
        span=max(ensemble.span, weeks),
    )


def _with_covariates_chosen(
    panel: Panel, task: Task, options: ModelOptions
) -> tuple[Panel, list[Event], tuple[int, ...]]:
    """The panel without its rare events, those events, and the channels for the members."""
    if options.is_classic:
        return panel, [], tuple(range(len(panel.values)))
    is_blind = not panel.n_known or set(options.models) <= {"theta", NAIVE}
    events = [] if is_blind else find_events(Validator(panel, task, options.held_back_share))
    panel, taken = without_events(panel, events), {event.channel for event in events}
    return panel, events, tuple(at for at in useful_channels(panel, task) if at not in taken)
