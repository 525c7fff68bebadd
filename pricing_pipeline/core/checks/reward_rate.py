"""Sales that look like a broken feed, and the rows to hold out because of them."""

from collections.abc import Collection, Iterator
from datetime import date

import numpy as np

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_first, group_sum
from pricing_pipeline.core.checks.anomalies import Anomalies, all_or_none, find_anomalies
from pricing_pipeline.core.contracts.findings import Finding, Severity
from pricing_pipeline.core.demand.sample import Sample, build_sample, sales_of
from pricing_pipeline.core.errors import NotIdentifiedError, counted
from pricing_pipeline.core.market.ladder import OFF_LADDER, rung_of
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.threads import one_blas_thread

_MOST_LISTED = {"error": 500, "warning": 20}  # of each kind; the rest are counted
_RARELY = 1 / 25  # of its periods: a product that sells in fewer cannot show a broken feed
_ADVICE = {
    "error": "These rows are held out. Correct them, or add the date to accept_dates under [checks].",
    "warning": "The rows are kept. If a promotion explains it, log that as a control.",
}


@one_blas_thread()
def check_reward_rate(panel: Panel, ladder: Floats, accepted: Collection[date] = ()) -> tuple[list[Finding], Bools]:
    """The findings, and which of the panel's rows are in error."""
    everything, in_error = np.ones_like(panel.trusted), np.zeros_like(panel.trusted)
    # Such a product's price is seen only when it sells, so that any change of price would pass for a cause of sales.
    selling = group_sum(panel.series, panel.units > 0) / np.bincount(panel.series)
    is_rare = ((selling > 0) & (selling < _RARELY))[panel.series] & ~panel.randomised & np.isnan(panel.sessions)
    if is_rare.all():
        return [Finding("reward_rate", "info", "Sales could not be checked: every product sells too seldom.")], in_error
    try:
        # An empty shelf is no broken feed, and has a check of its own.
        sample = build_sample(panel, sales_of(panel, everything), ~panel.with_empty_shelves().sold_out & ~is_rare)
        rung = rung_of(panel.drawn_multiplier[sample.rows], panel.list_price[sample.rows], ladder)
        found = find_anomalies(sample, rung)
    except NotIdentifiedError as error:
        return [Finding("reward_rate", "info", f"Sales could not be checked. {error}")], in_error

    is_accepted = np.isin(panel.calendar.date_of(panel.period[sample.rows]), np.array(list(accepted), "datetime64[D]"))
    findings: list[Finding] = []
    for anomalies in found:
        open_cells = anomalies.flagged & (group_sum(anomalies.cell, is_accepted) == 0)
        errors = open_cells & _cannot_be_real(sample, anomalies)
        in_error[sample.rows[errors[anomalies.cell] & anomalies.tested]] = True
        findings += _describe(sample, anomalies, errors, "error", rung, ladder)
        findings += _describe(sample, anomalies, open_cells & ~errors, "warning", rung, ladder)
    return findings, in_error


def _cannot_be_real(sample: Sample, anomalies: Anomalies) -> Bools:
    """Without traffic a spike may be a crowd, so only zeros and randomised arms count as broken."""
    rows = sample.rows[group_first(anomalies.cell)]
    has_traffic = ~np.isnan(sample.panel.sessions[rows])
    is_drawn_arm = sample.panel.randomised[rows] & (anomalies.kind == "arm")
    return (all_or_none(anomalies.observed) | has_traffic | is_drawn_arm) & ~anomalies.excused


def _describe(
    sample: Sample, anomalies: Anomalies, chosen: Bools, severity: Severity, rung: Ints, ladder: Floats
) -> Iterator[Finding]:
    cells = np.flatnonzero(chosen)
    if not len(cells):
        return
    panel, kind = sample.panel, anomalies.kind
    listed = np.sort(cells[np.argsort(-np.abs(anomalies.z[cells]), kind="stable")[: _MOST_LISTED[severity]]])
    for cell, first in zip(listed, group_first(anomalies.cell)[listed], strict=True):
        row = sample.rows[first]
        day = panel.calendar.date_of(panel.period[row : row + 1])[0]
        multiplier = None if kind == "day" or rung[first] == OFF_LADDER else float(ladder[rung[first]])
        product, store = panel.catalogue.loc[panel.series[row], ["product_id", "store_id"]]
        series = f"{product} in store {store}" if isinstance(store, str) else product
        subject = {
            "day": f"On {day} the whole shop",
            "arm": f"On {day} the products " + (f"at {multiplier:.2f} of list" if multiplier else "off the ladder"),
            "row": f"On {day} {series}",
            "week": f"In the week from {day} {series}",
        }[kind]
        sold = f"sold {anomalies.observed.units[cell]:,.0f} units, not the {anomalies.expected[cell]:,.0f} expected."
        yield Finding(
            "reward_rate",
            severity,
            f"{subject} {sold} {_ADVICE[severity]}",
            day,
            multiplier,
            product if kind in ("row", "week") else None,
        )
    if len(cells) > len(listed):
        noun = {"day": "date", "arm": "arm", "row": "row", "week": "product week"}[kind]
        more = counted(len(cells) - len(listed), f"more {noun}")
        yield Finding("reward_rate", severity, f"Sales are also far from expected for {more}. {_ADVICE[severity]}")
