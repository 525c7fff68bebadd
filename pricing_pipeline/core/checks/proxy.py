"""Whether an early signal, such as adding to a basket, tracks the sales that mature later."""

from dataclasses import replace

import numpy as np

from pricing_pipeline.core.arrays import Bools, group_sum, ratio, t_quantile
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.demand.glm import fit_glm
from pricing_pipeline.core.demand.outcome import Outcome
from pricing_pipeline.core.demand.sample import build_sample
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.logged_prices import STATIC
from pricing_pipeline.core.market.panel import Panel

_LEAST_CORRELATION = 0.5
_LARGEST_DRIFT = 0.75  # the slope in log price of units per proxy unit


def pending_rows(panel: Panel, delay_days: int, today: np.datetime64 | None = None) -> Bools:
    """Rows whose sales have not matured by `today`, which by default is the day after the logs end."""
    ends = panel.calendar.date_of(panel.period + 1)
    known_by = ends[-1] if today is None else min(today, ends[-1])
    return ends + np.timedelta64(delay_days, "D") > known_by if delay_days else np.zeros(len(ends), bool)


def check_proxy(panel: Panel) -> list[Finding]:
    """On the trusted rows. Nothing is found where there is no proxy, or where it tracks."""
    if np.isnan(panel.proxy).all():
        return []
    fault = _fault(panel)
    return [Finding("proxy_reward", "warning", f"proxy_units is not used for pending rows: {fault}")] if fault else []


def with_proxy(panel: Panel, pending: Bools) -> Panel:
    """Pending rows count again, with the units that their proxy implies, if the proxy tracks the others' units."""
    if not pending.any() or np.isnan(panel.proxy).all() or _fault(panel):
        return panel
    known = panel.trusted & ~np.isnan(panel.proxy)
    per_proxy = ratio(*(group_sum(panel.series, np.where(known, values, 0)) for values in (panel.units, panel.proxy)))[
        panel.series
    ]
    filled = pending & ~np.isnan(panel.proxy) & (per_proxy > 0)
    implied = panel.proxy * per_proxy
    if not (panel.units > panel.sessions).any():
        implied = np.fmin(implied, panel.sessions)
    return replace(panel, units=np.where(filled, implied, panel.units), trusted=panel.trusted | filled)


def _fault(panel: Panel) -> str | None:
    """It must move with units within a series, and in the same proportion at every price."""
    try:
        sample = build_sample(panel, Outcome("poisson", panel.units, panel.proxy), np.ones_like(panel.trusted))
        if not sample.identifies(STATIC):
            raise NotIdentifiedError
        terms = sample.price_terms(STATIC)
        glm = fit_glm(sample.outcome, terms, sample.effects)
    except NotIdentifiedError:
        return "too few matured rows, at different prices, have both to compare."
    both = sample.effects.partial_out(np.sqrt([sample.outcome.units, sample.outcome.exposure]))
    correlation = float(ratio(np.array(both[0] @ both[1]), np.linalg.norm(both, axis=1).prod()))
    if correlation < _LEAST_CORRELATION:
        return f"its correlation with units within a series is only {correlation:.2f}. Log a signal closer to a sale."
    drift = glm.coefficients["long_run"]
    half_width = t_quantile(sample.clusters.degrees_of_freedom) * np.sqrt(sample.covariance(glm, terms)[0, 0])
    if abs(drift) + half_width > _LARGEST_DRIFT:
        return (
            f"it is not shown to respond to price as units do (the slopes differ by {drift:+.2f}, give or take "
            f"{half_width:.2f}). Log a signal closer to a sale, or wait for more rows."
        )
    return None
