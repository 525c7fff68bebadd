"""The Python interface: pandas frames in and out."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from pricing_pipeline.core.checks import audit
from pricing_pipeline.core.checks.identification import doubts_about
from pricing_pipeline.core.checks.totals import require_no_totals
from pricing_pipeline.core.contracts.findings import findings_table
from pricing_pipeline.core.contracts.inputs import PRODUCTS, logs_schema
from pricing_pipeline.core.contracts.stored import ASSIGNMENTS, ROLLOUTS
from pricing_pipeline.core.contracts.tables import conform, conform_input, empty, table, text, with_columns
from pricing_pipeline.core.contracts.tables import day as day_column
from pricing_pipeline.core.demand.fit import fit_panel
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import InputError, NotIdentifiedError, PricingError, did_you_mean
from pricing_pipeline.core.evaluation.off_policy import estimate_policies
from pricing_pipeline.core.evaluation.rewards import Reward
from pricing_pipeline.core.evaluation.simulator import LONGEST_HORIZON_DAYS, run_policy
from pricing_pipeline.core.experiments import watching
from pricing_pipeline.core.experiments.assignment import assign_prices
from pricing_pipeline.core.experiments.holes import faulty_dates, missing_units
from pricing_pipeline.core.experiments.learning import panel_for_drawing
from pricing_pipeline.core.experiments.options import DrawOptions
from pricing_pipeline.core.experiments.rollout import KEYS, alternates, draw_holdout, draw_periods, standing_of
from pricing_pipeline.core.experiments.units import require_known_participants
from pricing_pipeline.core.history import next_test
from pricing_pipeline.core.history.grid import Grid
from pricing_pipeline.core.history.promotions import PROMOTIONS, review
from pricing_pipeline.core.history.spells import Spells
from pricing_pipeline.core.history.store_tests import TEST_RESULTS, Change, read_change
from pricing_pipeline.core.market.equation import Anchor
from pricing_pipeline.core.market.frames import NO_HISTORY, NO_PRODUCTS, build_panel
from pricing_pipeline.core.market.ladder import STANDARD_LADDER, shelf_price
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.shop import Measure
from pricing_pipeline.core.policies.preset import (
    ByCategory,
    Constant,
    PriceChange,
    PriceList,
    Promotions,
    RandomMix,
    require_known_names,
)
from pricing_pipeline.core.policies.protocol import Choice, Custom, Policy, State
from pricing_pipeline.core.policies.rules import Rules, obeying
from pricing_pipeline.core.studies.lineup import BY_NAME
from pricing_pipeline.core.studies.plan import choose_plan, plan_table, reason_to_withhold
from pricing_pipeline.core.studies.scope import PlanOptions, Scope, scope_of
from pricing_pipeline.core.studies.what_if import WHAT_IF, value_change

__all__ = [
    "ByCategory",
    "Choice",
    "Constant",
    "InputError",
    "PriceChange",
    "PriceList",
    "PricingError",
    "Promotions",
    "RandomMix",
]

_DATE = table("the call", "", date=day_column("The first day."))
_IDS = table("the call", "", id=text("A store or a product."))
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
    return fit_panel(_panel(logs, products, options.controls), options)


def check_logs(
    logs: pd.DataFrame, products: pd.DataFrame | None = None, *, ladder: Sequence[float] = STANDARD_LADDER, **model: Any
) -> pd.DataFrame:
    """The pipeline's checks on these logs, as a `findings` table. `model` takes the options of fit_demand."""
    options = ModelOptions(**model)
    panel, findings = audit.check_logs(_panel(logs, products, options.controls), sorted(ladder))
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
    panel = _panel(logs, products, options.controls)
    policies = [_policy(each, panel.products) for each in (policy if isinstance(policy, list) else [policy])]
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
    scope = _scope(fit, PlanOptions(days=days, start=start, rules=rules or Rules()))
    if isinstance(policy, str):
        if policy not in BY_NAME:
            raise InputError(f"There is no policy named '{policy}'.{did_you_mean(policy, BY_NAME)}")
        policy = BY_NAME[policy](scope)
    run = run_policy(scope.shop, obeying(_policy(policy, fit.series), scope.menu), scope.periods)
    return run.table(evidence=fit.model.evidence, basis="model")


def what_if(fit: DemandFit, policy: AnyPolicy, days: int = 180, *, cost_change: float = 0.0) -> pd.DataFrame:
    """What the policy, and a change in costs by that share, would do against today's prices; a row per `outcome`.

    Warns, as its `warning` column does, outside the prices tested and on observational evidence.
    """
    _require_fit(fit, days)
    if not (isinstance(cost_change, Real) and -1 <= float(cost_change) < np.inf):
        raise InputError(f"cost_change must be a share, such as 0.08, not {cost_change!r}.")
    if not fit.series["on_sale"].any():
        raise NotIdentifiedError("No product is on sale at the end of the logs.")
    rows = conform(value_change(fit, _policy(policy, fit.series), days, cost_change), WHAT_IF)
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
    scope = _scope(fit, PlanOptions(ladder, days, aim, rules=rules or Rules()))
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
    day = _day(date)
    typed, listed = _logs(logs, model_options.controls), _products(products)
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


def rollout(
    logs: pd.DataFrame,
    products: pd.DataFrame | None,
    date: Any,
    holdout: float = 0.25,
    seed: int = 0,
    *,
    alternate: bool = False,
    rules: Rules | None = None,
    **model: Any,
) -> pd.DataFrame:
    """The plan's constant prices from `date`, with a drawn holdout left at today's, as a `rollouts` table.

    It plans from the logs before that date, and records nothing. Under `max_step` a series has a row for each step.
    With `alternate`, the whole shop takes turns instead, and a series has a row for each period. Raises
    NotIdentifiedError if there is no plan, or too few groups.
    """
    options, day = ModelOptions(**model), _day(date)
    logs = _logs(logs, options.controls)
    panel = build_panel(logs[logs["date"] < day], _products(products), controls=options.controls)
    fit = fit_panel(panel, options)
    scope = _scope(fit, PlanOptions(rules=rules or Rules()))
    if reason := reason_to_withhold(scope, fit.model.evidence, doubts_about(fit), "margin", False):
        raise NotIdentifiedError(reason)
    plan = choose_plan(fit, scope)
    path = (plan.fixed if plan.is_high_low else plan.policy).multipliers
    series, period = np.nonzero(np.diff(path.round(6), axis=0, prepend=np.nan).T != 0)
    begins, following = period * panel.calendar.period_days, np.roll(period, -1) * panel.calendar.period_days
    spells = (
        scope.shop.ids[KEYS]
        .iloc[series]
        .assign(
            date=pd.Timestamp(day) + pd.to_timedelta(begins, "D"),
            until=pd.Timestamp(day) + pd.to_timedelta(np.where(following, following, PlanOptions.days) - 1, "D"),
            price=shelf_price(scope.shop.list_price[series], path[period, series]),
        )
    )
    if alternate:  # a period has one price, and any but the first step would break max_step at each turn
        return conform(draw_periods(standing_of(panel), spells[period == 0], fit.memory_days, seed), ROLLOUTS)
    return conform(draw_holdout(standing_of(panel), spells, holdout, seed), ROLLOUTS)


def read_rollout(logs: pd.DataFrame, products: pd.DataFrame | None, rollout: pd.DataFrame) -> pd.DataFrame:
    """A row per date since the rollout began: its lift in margin up to that date, an interval, and the advice.

    It compares the arms as they were drawn, whatever was charged. Include the logs from before it began.
    Warns of dates on which sales are missing.
    """
    names = ["date", *KEYS, "arm", "assignment_id", *["until", "washout_days"] * alternates(rollout)]
    rollout = conform_input(rollout, with_columns(ROLLOUTS, {name: ROLLOUTS.columns[name] for name in names}))
    panel = _panel(logs, products)
    if np.isnan(panel.unit_cost).all():
        raise NotIdentifiedError("There are no costs, so margin is unknown. Supply unit_cost.")
    earnings = watching.earnings_by_draw(panel, rollout, "margin")
    missing = missing_units(panel, rollout, earnings.index[-1], omits_zeros=True)
    holes, unlogged = faulty_dates([missing], start := rollout["date"].min())
    if gaps := watching.gaps_in_words(int((holes >= start).sum()), len(unlogged)):
        warnings.warn(gaps, stacklevel=2)
    return watching.read_rollout(earnings, rollout, panel.calendar.period_days, holes)


def read_test(
    logs: pd.DataFrame,
    products: pd.DataFrame | None,
    start: Any,
    end: Any = None,
    stores: Iterable[Any] | None = None,
    product_ids: Iterable[Any] | None = None,
) -> pd.DataFrame:
    """What a change in these stores, on these products, or both did from `start` to `end`, as `test_results`."""
    change = Change("test", _day(start), None if end is None else _day(end), _ids(stores), _ids(product_ids))
    panel = _panel(logs, products)
    change.require_known(panel.catalogue)
    return conform(read_change(Grid.of(panel), change)[0], TEST_RESULTS).drop(columns="test")


def design_test(
    logs: pd.DataFrame,
    products: pd.DataFrame | None = None,
    stores: int | None = None,
    weeks: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Which stores to change and what that could detect, as a `test_design` table. Pass the rows of what would change.

    Raises NotIdentifiedError with too few stores or weeks.
    """
    if not all(each is None or (isinstance(each, Integral) and each > 0) for each in (stores, weeks)):
        raise InputError("stores and weeks say how many, so each must be a whole number above 0.")
    return conform(next_test.design_test(Grid.of(_panel(logs, products)), stores, weeks, seed), next_test.TEST_DESIGN)


def review_promotions(logs: pd.DataFrame, products: pd.DataFrame | None = None) -> pd.DataFrame:
    """Each past promotion and what it earned, cut and marketing together, as a `promotions` table."""
    return conform(review(Spells.of(Grid.of(_panel(logs, products)))).get("promotions", empty(PROMOTIONS)), PROMOTIONS)


def _ids(names: Iterable[Any] | None) -> list[str]:
    listed = [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]
    return list(conform(pd.DataFrame({"id": listed}), _IDS)["id"])


def _day(date: Any) -> np.datetime64:
    return np.datetime64(conform(pd.DataFrame({"date": [date]}), _DATE)["date"][0], "D")


def _panel(logs: pd.DataFrame, products: pd.DataFrame | None, controls: Sequence[str] = ()) -> Panel:
    # A panel shows a repeated key for free, so pandera looks for them only when there is something to report.
    panel = build_panel(_logs(logs, controls, check_keys=False), _products(products), controls=controls)
    if panel.has_repeated_key:
        _logs(logs, controls)
    return panel


def _logs(logs: pd.DataFrame, controls: Sequence[str], *, check_keys: bool = True) -> pd.DataFrame:
    logs = conform_input(logs, logs_schema(controls), check_keys=check_keys)
    require_no_totals(logs)
    return logs


def _products(products: pd.DataFrame | None) -> pd.DataFrame:
    return NO_PRODUCTS if products is None else conform_input(products, PRODUCTS)


def _policy(policy: Any, catalogue: pd.DataFrame) -> Policy:
    if not hasattr(policy, "choose") and not callable(policy):
        raise InputError(f"Expected a policy, such as Constant(1.10), not a {type(policy).__name__}.")
    require_known_names(policy, catalogue)
    is_ours = type(policy).__module__.startswith("pricing_pipeline.")
    return policy if is_ours else Custom(policy, getattr(policy, "name", getattr(policy, "__name__", "custom")))


def _require_fit(fit: DemandFit, days: int) -> None:
    if not isinstance(fit, DemandFit):
        raise InputError(f"Expected the result of fit_demand, not a {type(fit).__name__}.")
    if not (isinstance(days, Integral) and 1 <= days <= LONGEST_HORIZON_DAYS):
        raise InputError(f"days must be a whole number from 1 to {LONGEST_HORIZON_DAYS}, not {days!r}.")


def _scope(fit: DemandFit, options: PlanOptions) -> Scope:
    _require_fit(fit, options.days)
    scope = scope_of(fit, options)
    if scope.conflicts:
        raise InputError("\n".join(list(scope.conflicts.values())[:10]))
    return scope
