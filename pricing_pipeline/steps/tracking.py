"""How things are going: sales against what earlier plans forecast, and the experiment that is running."""

from datetime import timedelta

import numpy as np
import pandas as pd

from pricing_pipeline.core.contracts.findings import Finding, findings_table
from pricing_pipeline.core.contracts.tables import MEASURE, count, day, flag, number, table
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.experiments.forecasts import against_forecast, tolerance_of
from pricing_pipeline.graph.session import Session
from pricing_pipeline.graph.step import Result, project_step
from pricing_pipeline.report.money import Money
from pricing_pipeline.report.watching import forecast_in_words
from pricing_pipeline.storage.decisions import COVERS, decided_span
from pricing_pipeline.storage.provenance import fingerprint
from pricing_pipeline.storage.roll_up import partial_weeks
from pricing_pipeline.storage.rollouts import earlier_fits

FORECAST_CHECK = table(
    "forecast_check",
    "Sales since each of the last few plans, against its forecast at the prices that were charged.",
    plan_date=day("The plan's first day."),
    last_date=day("The last period compared."),
    earned=number("At the plan's costs."),
    forecast=number("For the same rows."),
    tolerance=number("How far apart the two may be by chance and everyday drift."),
    has_parted=flag("Whether they are further apart than that."),
    measure=MEASURE,
)
EXPERIMENT_PROGRESS = table(
    "experiment_progress",
    "The experiment that is running, in one row; empty if none is.",
    start=day("The first day of its unbroken run of holds."),
    weeks_done=number("For which there are logs."),
    weeks=number("As set under [experiment].", nullable=True),
    rows=count("Of logs, in its holds."),
    charged=number("The share of them that charged the price drawn."),
    precision=number("Half the width of the long-run slope's 95% interval, in the median segment.", nullable=True),
    goal=number("The precision aimed for."),
    planned_end=day("Its last day, by those weeks.", nullable=True),
    likely_end=day("When the precision should reach the goal; until that can be told, the planned end.", nullable=True),
)
_LONGEST_WEEKS = 104
_WEEKLY_SALES = """
    SELECT sum(price * units) AS sales FROM logs WHERE date BETWEEN $1::DATE - 182 AND $1::DATE - 1
    GROUP BY ($1::DATE - 1 - date) // 7 HAVING sales > 0 ORDER BY min(date)
"""
_FORECAST_SECTION = """
{% if r.forecast_check | length %}
<h2 id="forecast">Sales against the forecast</h2>
{% call part.table(["Plan of", "Sales up to", "Forecast", "Earned", ""]) %}
{% for row in r.forecast_check | rows %}
<tr><td>{{ row.plan_date.date() }}</td><td>{{ row.last_date.date() }}</td><td>{{ row.forecast | money }}</td>
<td>{{ row.earned | money }}</td><td>{{ "they part" if row.has_parted else "in line" }}</td></tr>
{% endfor %}
{% endcall %}
<p class="note">In {{ r.forecast_check.measure[0] }}, at the prices that you really charged.</p>
{% endif %}
"""
_PROGRESS_SECTION = """
{% for row in r.experiment_progress | rows %}
<h2 id="progress">The experiment so far</h2>
<ul>
<li>Weeks done: {{ "%g" | format(row.weeks_done | round(1)) }}{% if row.weeks %} of {{ row.weeks | int }}{% endif %},
from {{ row.start.date() }}.</li>
<li>Prices charged as drawn: {{ "{:.0%}".format(row.charged) }}.</li>
<li>Precision so far: {% if row.precision is none %}too early to tell{% else %}the response to price is known to within
{{ "%.2f" | format(row.precision) }}{% endif %}; the goal is {{ "%g" | format(row.goal) }}.</li>
{% if row.likely_end %}<li>Likely end: {{ row.likely_end.date() }}
{%- if row.planned_end and row.planned_end != row.likely_end %}; planned for {{ row.planned_end.date() }}{% endif %}.
</li>{% endif %}
</ul>
{% endfor %}
"""


@project_step(
    FORECAST_CHECK,
    deps=["checked_logs"],
    group="decisions",
    checks={"forecast": "Sales are what the last plans forecast at the prices that were charged."},
    section=_FORECAST_SECTION,
)
def forecast_check(session: Session) -> Result:
    store, settings, parts = session.store, session.settings, []
    is_whole = "date + $2::INTEGER <= (SELECT max(date) FROM logs) AND NOT list_contains($3::DATE[], date)"
    if settings.input.roll_up == "visits":  # a period with a price per visitor has no one price to forecast at
        is_whole += " QUALIFY count(*) OVER (PARTITION BY date, product_id, store_id) = 1"
    pending = settings.experiment.reward_delay_days, partial_weeks(store, settings.input)
    for plan_date, tables in earlier_fits(store):
        columns = "date, product_id, store_id, coalesce(display_price, price) AS price, units"
        logs = store.frame(f"SELECT {columns} FROM logs WHERE date >= $1 AND {is_whole}", plan_date, *pending)
        if len(logs):
            parts.append(
                against_forecast(DemandFit.from_tables(tables), logs).assign(plan_date=pd.Timestamp(plan_date))
            )
    rows = []
    for plan_date, part in reversed(list(pd.concat(parts).groupby("plan_date"))) if parts else ():
        by_date = part[["earned", "forecast", "variance"]].groupby(level=0).sum()
        row = {"plan_date": plan_date, "last_date": by_date.index[-1], "measure": part["measure"].iloc[0]}
        weekly = store.frame(_WEEKLY_SALES, plan_date.date())["sales"].to_numpy()
        row |= {**by_date.sum(), "tolerance": tolerance_of(by_date, len(by_date) * part["days"].iloc[0], weekly)}
        rows.append(row | {"has_parted": abs(row["earned"] - row["forecast"]) > row["tolerance"]})
    store.replace(FORECAST_CHECK, pd.DataFrame(rows))
    parted = store.frame("FROM forecast_check WHERE has_parted ORDER BY plan_date DESC LIMIT 1")
    findings = [
        Finding("forecast", "warning", forecast_in_words(row, Money(settings.report.currency)))
        for _, row in parted.iterrows()
    ]
    store.replace_findings("forecast_check", findings_table(findings, "forecast_check"))
    return Result()


@project_step(
    EXPERIMENT_PROGRESS,
    deps=["checked_logs", "assignments", "demand_parameters"],
    group="experiments",
    section=_PROGRESS_SECTION,
    content=lambda session: fingerprint(session.store, session.instructions),  # a hold counts once it has sales
)
def experiment_progress(session: Session) -> Result:
    store, weeks, goal = session.store, session.settings.experiment.weeks, session.settings.design.precision
    ((last, rows),) = store.rows(
        f"SELECT max(sale.date), count(*) FROM logs AS sale JOIN assignments AS decision ON {COVERS}"
    )
    span = decided_span(session.project, last) if rows else None
    if not span or store.value("SELECT count(*) FROM logs WHERE date BETWEEN $1::DATE + 1 AND $1::DATE + 28", span[1]):
        store.replace(EXPERIMENT_PROGRESS)
        return Result(outcome="none is running")
    start, period_days = span[0], store.value("SELECT coalesce(max(period_days), 1) FROM demand_model")
    ((rows, charged),) = store.rows(
        f"""
        SELECT count(*), avg((sale.assignment_prob IS NOT NULL)::INTEGER)
        FROM logs AS sale JOIN assignments AS decision ON {COVERS} WHERE decision.date >= ?
        """,
        start,
    )
    precision = store.value("""
        SELECT median(ci_high - ci_low) / 2 FROM demand_parameters WHERE term = 'long_run' AND evidence = 'randomised'
    """)
    done = ((last - start).days + period_days) / 7
    # An error falls with the root of the time.
    needed = precision and float(np.clip(np.ceil(done * (precision / goal) ** 2), done, _LONGEST_WEEKS))
    ends = {
        name: length and start + timedelta(round(7 * length) - 1)
        for name, length in {"planned_end": weeks, "likely_end": needed or weeks}.items()
    }
    row = {"start": start, "weeks_done": done, "weeks": weeks, "rows": rows, "charged": charged, "precision": precision}
    store.replace(EXPERIMENT_PROGRESS, pd.DataFrame([row | ends | {"goal": goal}]))
    return Result(outcome=f"{done:.3g} weeks done")
