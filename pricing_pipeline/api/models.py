"""Fit demand, and value, plan and draw prices."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from pricing_pipeline.api.arguments import (
    day_of,
    logs_of,
    panel_of,
    policy_of,
    products_of,
    require_fit,
    sound_scope,
)
from pricing_pipeline.core.checks import audit
from pricing_pipeline.core.checks.identification import doubts_about
from pricing_pipeline.core.contracts.findings import findings_table
from pricing_pipeline.core.contracts.stored import ASSIGNMENTS
from pricing_pipeline.core.contracts.tables import conform
from pricing_pipeline.core.demand.fit import fit_panel
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import InputError, NotIdentifiedError, did_you_mean
from pricing_pipeline.core.evaluation.off_policy import estimate_policies
from pricing_pipeline.core.evaluation.rewards import Reward
from pricing_pipeline.core.evaluation.simulator import run_policy
from pricing_pipeline.core.experiments.assignment import assign_prices
from pricing_pipeline.core.experiments.learning import panel_for_drawing
from pricing_pipeline.core.experiments.options import DrawOptions
from pricing_pipeline.core.experiments.rollout import (
    KEYS,
)
from pricing_pipeline.core.experiments.units import require_known_participants
from pricing_pipeline.core.market.equation import Anchor
from pricing_pipeline.core.market.frames import NO_HISTORY
from pricing_pipeline.core.market.ladder import STANDARD_LADDER
from pricing_pipeline.core.market.shop import Measure
from pricing_pipeline.core.policies.protocol import Policy, State
from pricing_pipeline.core.policies.rules import Rules, obeying
from pricing_pipeline.core.studies.lineup import BY_NAME
from pricing_pipeline.core.studies.plan import choose_plan, plan_table, reason_to_withhold
from pricing_pipeline.core.studies.scope import PlanOptions
from pricing_pipeline.core.studies.what_if import WHAT_IF, value_change

AnyPolicy = Policy | Callable[[State], Any]


def fit_demand(
    logs: pd.DataFrame,
    products: pd.DataFrame | None = None,
    *,
    controls: Sequence[str] | None = None,
    anchor: Anchor | None = None,
    memory: float | None = None,
    pooled: bool | None = None,
    time_effects: bool | None = None,
) -> DemandFit:
    """Fit demand, from the randomised rows if there are any. The data decides each option left as None.

    Raises NotIdentifiedError if the logs cannot give a price effect.
    """
    options = ModelOptions(() if controls is None else controls, anchor, memory, pooled, time_effects)
    return fit_panel(panel_of(logs, products, options.controls), options)


def check_logs(
    logs: pd.DataFrame, products: pd.DataFrame | None = None, *, ladder: Sequence[float] = STANDARD_LADDER, **model: Any
) -> pd.DataFrame:
    """The pipeline's checks on these logs, as a `findings` table. `model` takes the options of fit_demand."""
    options = ModelOptions(**model)
    panel, findings = audit.check_logs(panel_of(logs, products, options.controls), sorted(ladder))
    return findings_table([*findings, *audit.check_fit(panel, options)[1]])


def evaluate(
    logs: pd.DataFrame,
    products: pd.DataFrame | None,
    policy: AnyPolicy | list[AnyPolicy],
    reward: Reward = "margin",
    **model: Any,
) -> pd.DataFrame:
    """The mean reward over the randomised rows of a policy, or of each in a list, as a `policy_estimates` table.

    `model` takes the options of fit_demand, for the estimators that need a fit.
    """
    options = ModelOptions(**model)
    panel = panel_of(logs, products, options.controls)
    policies = [policy_of(each, panel.products) for each in (policy if isinstance(policy, list) else [policy])]
    if len({each.name for each in policies}) != len(policies) or not policies:
        raise InputError("Give at least one policy, and each a name of its own.")
    try:
        fit = fit_panel(panel, options) if panel.randomised.any() else None
    except NotIdentifiedError:
        fit = None
    return estimate_policies(panel, fit, policies, reward)


def simulate(
    fit: DemandFit,
    policy: AnyPolicy | str,
    days: int = 180,
    *,
    start: Literal["today", "list"] = "today",
    rules: Rules | None = None,
) -> pd.DataFrame:
    """What the model expects the policy to sell and earn after the logs end, by period and series.

    A policy may also be named: rule, greedy, fixed, optimal or q_learning.
    """
    if start not in ("today", "list"):
        raise InputError(f"start must be 'today' or 'list', not {start!r}.")
    scope = sound_scope(fit, PlanOptions(days=days, start=start, rules=rules or Rules()))
    if isinstance(policy, str):
        if policy not in BY_NAME:
            raise InputError(f"There is no policy named '{policy}'.{did_you_mean(policy, BY_NAME)}")
        policy = BY_NAME[policy](scope)
    run = run_policy(scope.shop, obeying(policy_of(policy, fit.series), scope.menu), scope.periods)
    return run.table(evidence=fit.model.evidence, basis="model")


def what_if(fit: DemandFit, policy: AnyPolicy, days: int = 180, *, cost_change: float = 0.0) -> pd.DataFrame:
    """What the policy, and a change in costs by that share, would do against today's prices; a row per `outcome`.

    Warns, as its `warning` column does, outside the prices tested and on observational evidence.
    """
    require_fit(fit, days)
    if not (isinstance(cost_change, Real) and -1 <= float(cost_change) < np.inf):
        raise InputError(f"cost_change must be a share, such as 0.08, not {cost_change!r}.")
    if not fit.series["on_sale"].any():
        raise NotIdentifiedError("No product is on sale at the end of the logs.")
    rows = conform(value_change(fit, policy_of(policy, fit.series), days, cost_change), WHAT_IF)
    for warning in rows["warning"].dropna()[:1]:
        warnings.warn(warning, stacklevel=2)
    return rows


def optimal_plan(
    fit: DemandFit,
    days: int = 180,
    *,
    rules: Rules | None = None,
    ladder: Sequence[float] = STANDARD_LADDER,
    aim: Measure = "margin",
    allow_observational: bool = False,
) -> pd.DataFrame:
    """The prices to charge from the day after the logs end, as a `price_plan` table.

    Raises NotIdentifiedError where the pipeline would withhold a plan.
    """
    scope = sound_scope(fit, PlanOptions(ladder, days, aim, rules=rules or Rules()))
    if reason := reason_to_withhold(scope, fit.model.evidence, doubts_about(fit), aim, allow_observational):
        is_a_choice = fit.model.evidence == "observational" and not allow_observational
        raise NotIdentifiedError(reason + " allow_observational=True plans from them all the same." * is_a_choice)
    return plan_table(scope, choose_plan(fit, scope), fit.model.evidence)


def assign(
    logs: pd.DataFrame,
    products: pd.DataFrame | None,
    date: Any,
    seed: int = 0,
    floor: float = 0.02,
    ceiling: float = 0.8,
    *,
    rules: Rules | None = None,
    model: Mapping[str, Any] | None = None,
    **draw: Any,
) -> pd.DataFrame:
    """Draw the prices of the hold that starts on `date`, from the logs before it, as an `assignments` table.

    `draw` takes the settings of [experiment], and `model` the options of fit_demand. Nothing is recorded.
    """
    options, model_options = DrawOptions(seed=seed, floor=floor, ceiling=ceiling, **draw), ModelOptions(**model or {})
    day = day_of(date)
    typed, listed = logs_of(logs, model_options.controls), products_of(products)
    panel = panel_for_drawing(typed, listed, NO_HISTORY, day, options, model_options.controls)
    require_known_participants(panel.catalogue, options)
    own_units = None
    if column := options.own_column:
        if column in logs:
            known = typed[KEYS].assign(unit=logs[column].to_numpy()).iloc[typed["date"].argsort(kind="stable")]
        elif products is not None and column in products:
            known = listed[["product_id"]].assign(unit=products[column].to_numpy())
        else:
            raise InputError(f"unit must be series, product, category, store or a column, and there is no '{column}'.")
        keys = list(known.columns.drop("unit"))
        known = known.dropna(subset="unit").drop_duplicates(keys, keep="last").astype({"unit": "str"})
        own_units = panel.catalogue.merge(known, "left", keys)["unit"]
    prices = assign_prices(panel, day, options, model_options, rules or Rules(), own_units=own_units)
    return conform(prices, ASSIGNMENTS)
