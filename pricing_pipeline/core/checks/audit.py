"""Every check on the logs, in the order that they depend on each other."""

from collections.abc import Collection, Sequence
from datetime import date

import numpy as np

from pricing_pipeline.core.checks.assumptions import check_assumptions, check_shelves
from pricing_pipeline.core.checks.identification import check_identification
from pricing_pipeline.core.checks.model_fit import check_model_fit, check_switching
from pricing_pipeline.core.checks.propensity import check_propensity_calibration, check_zero_propensity
from pricing_pipeline.core.checks.proxy import check_proxy
from pricing_pipeline.core.checks.reward_rate import check_reward_rate
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.demand.fit import fit_panel
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.panel import Panel

LOG_CHECKS = {
    "zero_propensity": "Every rung of the ladder had a chance of being drawn.",
    "propensity_calibration": "Prices were drawn as often as the logged probabilities say.",
    "reward_rate": "No day, arm or product sold so oddly that its feed looks broken.",
    "proxy_reward": "Where there is a proxy for pending sales, it tracks the real ones.",
}
FIT_CHECKS = {
    "identification": "The logs can give the causal effect of price.",
    "model_fit": "What the model leaves unexplained does not depend on any price that was drawn.",
    "switching": "Switching between a category's products could be measured.",
    "stock": "No run of zeros looks like an empty shelf that the logs do not record.",
    "assumptions": "List prices, costs and traffic are there for every product that needs them.",
}


def check_logs(panel: Panel, ladder: Sequence[float], accepted: Collection[date] = ()) -> tuple[Panel, list[Finding]]:
    """In the panel that it returns, rows in error are no longer trusted."""
    rungs = np.array(ladder)
    findings, in_error = check_reward_rate(panel, rungs, accepted)
    panel = panel.trusting(panel.trusted & ~in_error)
    findings += [*check_zero_propensity(panel, rungs), *check_propensity_calibration(panel, rungs), *check_proxy(panel)]
    return panel, findings


def check_fit(panel: Panel, options: ModelOptions) -> tuple[DemandFit | None, list[Finding]]:
    """The fit, if the logs give one, and what is wrong with it or why there is none."""
    fit: DemandFit | None
    try:
        fit = fit_panel(panel, options)
        findings = [*check_identification(panel, fit, options), *check_model_fit(fit), *check_switching(panel, fit)]
    except NotIdentifiedError as error:
        fit, findings = None, list(check_identification(panel, error, options))
    return fit, [*findings, *check_shelves(panel, fit), *check_assumptions(panel, fit)]
