"""Record a rollout when asked, and read the latest one in every run."""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
import pandas as pd

from pricing_pipeline import progress
from pricing_pipeline.core.contracts.findings import Finding, findings_table
from pricing_pipeline.core.contracts.stored import ROLLOUT_ENDS, ROLLOUT_FORECASTS, ROLLOUTS
from pricing_pipeline.core.contracts.tables import MEASURE, count, day, flag, interval, number, table, text
from pricing_pipeline.core.errors import InputError, NotIdentifiedError
from pricing_pipeline.core.experiments.forecasts import forecast_earnings
from pricing_pipeline.core.experiments.holes import faulty_dates, missing_units
from pricing_pipeline.core.experiments.rollout import (
    KEYS,
    alternates,
    draw_holdout,
    draw_periods,
    standing_of,
    starting_on,
)
from pricing_pipeline.core.experiments.watching import HISTORY_DAYS, earnings_by_draw, gaps_in_words, read_rollout
from pricing_pipeline.core.market.frames import build_panel
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.graph.segment import fit_in
from pricing_pipeline.graph.segment_folder import current_segments
from pricing_pipeline.graph.session import Rollout, Session
from pricing_pipeline.graph.step import Result, project_step
from pricing_pipeline.report.watching import rollout_in_words
from pricing_pipeline.steps.drawn_prices import require_future
from pricing_pipeline.storage import splitting
from pricing_pipeline.storage.decisions import hold_overlapping, load_decisions, write_once
from pricing_pipeline.storage.provenance import fingerprint
from pricing_pipeline.storage.rollouts import latest_rollout, rollout_overlapping, share_charged

_READING = {
    "lift": number("Of the plan's arm up to the date, as a share: 0.05 is 5% more.", nullable=True),
    **interval("the lift, at every look at once", nullable=True),
    "forecast": number("The lift that the plan expected up to the date.", nullable=True),
    "advice": text("What to do.", among=("continue", "adopt", "stop")),
}
ROLLOUT_READINGS = table(
    "rollout_readings", "The latest rollout against its holdout, date by date.", date=day("The period."), **_READING
)
ROLLOUT_STATUS = table(
    "rollout_status",
    "The latest rollout, in one row. Advice to adopt or stop stands until the opposite is given.",
    start=day("Its first day."),
    until=day("Its last, as planned."),
    ended=day("The day from which it was ended.", nullable=True),
    is_open=flag("Whether it is neither ended nor over."),
    is_superseded=flag("Whether prices have been drawn since it began."),
    alternates=flag("Whether the whole shop takes turns."),
    draws=count("Groups, or periods."),
    held_out=count("Those left at today's prices."),
    date=day("Of the reading that gave the advice.", nullable=True),
    **_READING,
    left_out=count("Dates that do not count, as some of their sales are missing or held out."),
    unlogged=count("Dates on which a lack of sales in part of the shop counts as selling nothing."),
    charged=number("The share of rows that charged the rollout's price.", nullable=True),
    measure=MEASURE,
)
_LEAST_CHARGED = 0.9
_SECTION = """
{% for status in r.rollout_status | rows %}
<h2 id="rollout">The rollout</h2>
<p>From {{ status.start.date() }}, {{ status.held_out }} of {{ status.draws }}
{{ "periods" if status.alternates else "groups of products" }} were drawn to stay at the old prices.
{% if status.ended %}It was ended from {{ status.ended.date() }}. {% endif %}
{% if status.charged is not none %}
{{ "{:.0%}".format(status.charged) }} of its prices were charged as drawn; the comparison goes by the draw.
{% endif %}</p>
{% if r.rollout_readings.ci_low.notna().any() %}
{% call part.figure(policies.rollout(r)) %}
What the plan has added to {{ status.measure }} so far. The band holds however often you look.
{% endcall %}
{% endif %}
{% endfor %}
"""


@project_step(
    ROLLOUT_READINGS,
    ROLLOUT_STATUS,
    deps=["checked_logs", "assignments", "segment_files", "held_out_rows", "demand_parameters", "price_plan"],
    group="experiments",
    checks={"rollout": "The rollout is not losing to its holdout, its prices are being charged, and its sales logged."},
    section=_SECTION,
    # Drawing a hold changes nothing here until it has sales.
    content=lambda session: (fingerprint(session.store, session.instructions), session.project.rollout_files()),
)
def rollout(session: Session) -> Result:
    store, asked = session.store, session.request.rollout
    is_new = asked is not None and (_end if asked.end else _record)(session, asked)
    if is_new:
        load_decisions(session.project, store)
    readings, status = _read(session, *latest) if (latest := latest_rollout(store)) else (None, None)
    store.replace(ROLLOUT_READINGS, readings)
    store.replace(ROLLOUT_STATUS, status)
    findings, figures = [], {}
    for _, row in store.frame("FROM rollout_status").iterrows():
        figures = {"advice": row["advice"], "so far": rollout_in_words(row)}
        if row["advice"] == "stop" and row["is_open"]:
            message = f"Stop the rollout. {rollout_in_words(row)} Go back to {session.project.prices_to('stop').name}."
            findings.append(Finding("rollout", "error", message))
        if row["advice"] == "continue" and row["is_open"] and row["charged"] < _LEAST_CHARGED:
            message = f"Only {row['charged']:.0%} of the rollout's prices were charged, which hides what the plan does."
            findings.append(Finding("rollout", "warning", f"{message} Check that the storefront has loaded them."))
        if row["is_open"] and row["left_out"]:
            message = f"The rollout's logs have holes. {gaps_in_words(row['left_out'], 0)} Load or correct those sales."
            findings.append(Finding("rollout", "warning", message))
    store.replace_findings("rollout", findings_table(findings, "rollout"))
    return Result(figures=figures, outcome=figures.get("advice", "none"), renews=["assignments"] * is_new)


def _record(session: Session, asked: Rollout) -> bool:
    project, store, settings, start = session.project, session.store, session.settings, asked.day
    if store.value("SELECT count(*) FROM rollouts WHERE start = ?", start):
        progress.say("already drawn", f"the rollout from {start} stands")
        return False
    if other := rollout_overlapping(store, start, date.max):
        raise InputError(f"The rollout from {other} is still open. End it: pricing rollout DIR --end --date {start}")
    if hold := hold_overlapping(store, start, date.max):
        raise InputError(f"Prices are drawn from {hold[0]} to {hold[1]}. Start after that, or run `pricing withdraw`.")
    if lost := _standing_stop(session):
        raise NotIdentifiedError(
            f"The rollout from {lost} lost to its holdout, and no price has been drawn since, so this plan rests on "
            "the same evidence. Run a new experiment first: `pricing adopt`, then `pricing assign`."
        )
    require_future(store, settings, start)
    spells = store.frame("SELECT product_id, store_id, date, until, price FROM plan_spells")
    if spells.empty:
        raise NotIdentifiedError(f"There is no plan to roll out. {store.value('SELECT min(reason) FROM plan_status')}")
    first, spells = spells["date"], starting_on(spells, pd.Timestamp(start))
    if ((spells["date"] - first).dt.days % store.value("SELECT max(period_days) FROM demand_model")).any():
        raise InputError(f"The logs' weeks start on a {first[0]:%A}, and so must a rollout.")

    segments = current_segments(store)
    standing = pd.concat([standing_of(panel) for panel in _panels(session, date.min)], ignore_index=True)
    fits = [fit for segment in segments if (fit := fit_in(segment.folder(project, "demand_parameters")))]
    if asked.alternate:
        memory_days = max(fit.memory_days for fit in fits)
        drawn = draw_periods(standing, spells, memory_days, settings.experiment.seed, settings.rules.rules())
    else:
        units = standing.merge(splitting.units_of_series(store, settings), "left", KEYS)["unit"]
        drawn = draw_holdout(standing, spells, asked.holdout, settings.experiment.seed, units)
    shops = (fit.shop if settings.plan.aim == "margin" else fit.revenue_shop for fit in fits)
    expected = pd.concat([forecast_earnings(shop, drawn) for shop in shops]).groupby(level=0).sum().cumsum()
    lift = (expected["price"] / expected["today_price"] - 1)[expected["today_price"] > 0]
    write_once(
        project.rollout(start, "_forecast"), lift.rename_axis("date").reset_index(name="lift"), ROLLOUT_FORECASTS
    )
    write_once(project.rollout(start), drawn, ROLLOUTS)
    return True


def _end(session: Session, asked: Rollout) -> bool:
    if not (latest := latest_rollout(session.store)):
        raise InputError("There is no rollout to end.")
    start, _, ended = latest
    if ended:
        progress.say("already ended", f"the rollout from {start} was ended from {ended}")
    elif asked.day <= start and _standing_stop(session):
        raise InputError(
            f"The rollout from {start} has lost to its holdout, and cannot be withdrawn. Name the day from which the "
            "old prices are charged again."
        )
    else:
        write_once(session.project.rollout(start, "_end"), pd.DataFrame({"date": [asked.day]}), ROLLOUT_ENDS)
    return not ended


def _standing_stop(session: Session) -> date | None:
    """The latest rollout's first day, if it lost and no price has been drawn since."""
    if not (latest := latest_rollout(session.store)):
        return None
    status = _read(session, *latest)[1].iloc[0]
    return latest[0] if status["advice"] == "stop" and not status["is_superseded"] else None


def _read(session: Session, start: date, until: date, ended: date | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    store, measure = session.store, session.settings.plan.aim
    drawn, end = store.frame("FROM rollouts WHERE start = ?", start), min(until + timedelta(1), ended or date.max)
    last = min(store.value("SELECT max(date) FROM logs"), end - timedelta(1))
    parts, missing, period_days, omits_zeros = [], [], 1, bool(session.settings.input.roll_up)
    held_out = store.frame("SELECT date, product_id, store_id FROM held_out_rows")
    for panel in _panels(session, start - timedelta(HISTORY_DAYS)):
        parts.append(earnings_by_draw(panel, drawn, measure))
        missing.append(missing_units(_doubting(panel, held_out), drawn, pd.Timestamp(last), omits_zeros=omits_zeros))
        period_days = max(period_days, panel.calendar.period_days)
    earnings = pd.concat(parts).groupby(level=0).sum()
    holes, unlogged = faulty_dates(missing, pd.Timestamp(start))
    forecast = store.frame("FROM rollout_forecasts WHERE start = ? ORDER BY date", start).set_index("date")["lift"]
    try:
        readings = read_rollout(earnings[earnings.index < pd.Timestamp(end)], drawn, period_days, holes, forecast)
    except NotIdentifiedError:  # its products have since left the logs
        readings = pd.DataFrame(columns=list(ROLLOUT_READINGS.columns))
    readings = readings.replace([-float("inf"), float("inf")], float("nan"))
    calls = readings[readings["advice"] != "continue"]
    draws = drawn.drop_duplicates("date" if alternates(drawn) else "assignment_id")
    status = {
        "start": start,
        "until": until,
        "ended": ended,
        "is_open": not ended and not (readings["date"] > pd.Timestamp(until - timedelta(period_days))).any(),
        "is_superseded": bool(store.value("SELECT count(*) FROM logs WHERE assignment_prob < 1 AND date >= ?", end)),
        "alternates": alternates(drawn),
        "draws": len(draws),
        "held_out": draws["arm"].eq("holdout").sum(),
        **next(iter((calls if len(calls) else readings).tail(1).to_dict("records")), {"advice": "continue"}),
        "left_out": (holes >= pd.Timestamp(start)).sum(),
        "unlogged": len(unlogged),
        "charged": share_charged(store, start, end),
        "measure": measure,
    }
    return readings, pd.DataFrame([status])


def _doubting(panel: Panel, rows: pd.DataFrame) -> Panel:
    rows = rows.merge(panel.catalogue.reset_index(), on=KEYS)
    keys = panel.calendar.period_of(rows["date"].to_numpy()) * panel.n_series + rows["index"].to_numpy()
    return panel.trusting(~np.isin(panel.period * panel.n_series + panel.series, keys))


def _panels(session: Session, since: date) -> Iterator[Panel]:
    for segment in current_segments(session.store):
        logs, products, history = splitting.rows_of(session.store, segment.name, since)
        if len(logs):
            yield build_panel(logs, products, history)
