"""The price plan: the optimal calendar, or constant prices where that is as good; and what each rule costs it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.demand.result import DemandFit, Evidence
from pricing_pipeline.core.evaluation.simulator import DrawnErrors, calendar_table
from pricing_pipeline.core.market.ladder import shelf_price
from pricing_pipeline.core.market.prices import discount
from pricing_pipeline.core.market.shop import Measure, Shop
from pricing_pipeline.core.policies.model_based import best_fixed
from pricing_pipeline.core.policies.optimal import Optimum
from pricing_pipeline.core.policies.preset import Schedule
from pricing_pipeline.core.policies.rules import Rules
from pricing_pipeline.core.studies.scope import Scope

_SURE_ENOUGH = 0.8  # the chance that high-low pricing wins; below it, the lead is noise
_WORTH_CHANGING = 0.001  # of what a series earns: less does not pay for changing its price


@dataclass(frozen=True)
class Plan:
    fixed: Schedule
    optimum: Optimum
    policy: Schedule
    is_high_low: bool
    # What the optimal calendar earns beyond constant prices, with the reference that each leaves behind.
    lead: float
    leads: Floats  # by draw of the parameters
    constant_total: float
    errors: DrawnErrors  # of the scope's sample


def choose_plan(fit: DemandFit, scope: Scope) -> Plan:
    shop = scope.shop
    fixed, optimum = scope.fixed, scope.optimum
    paths = fixed.multipliers, optimum.policy.multipliers
    earned = [shop.earned_along(path) for path in paths]
    constant, varying = (total + optimum.left_behind(shop, path) for total, path in zip(earned, paths, strict=True))
    lead = float(np.sum(varying - constant))

    errors = DrawnErrors(fit, scope.sample.shop)
    of_constant, of_varying = (errors.along(path[:, None, scope.sampled[0]]) for path in paths)
    leads = lead + of_varying - of_constant
    is_high_low = bool(np.mean(leads > 0) >= _SURE_ENOUGH and lead > _WORTH_CHANGING * abs(earned[0].sum()))
    varies = is_high_low & (varying - constant > _WORTH_CHANGING * np.abs(earned[0]))
    policy = Schedule("plan", np.where(varies, paths[1], paths[0]))
    if len(fit.misfits) or (fit.unseen_switching and policy.multipliers.min() < 1):
        cautious = best_fixed(_doubted(fit, scope), scope.menu, scope.periods)
        policy, is_high_low = Schedule("plan", cautious.multipliers), False
    return Plan(fixed, optimum, policy, is_high_low, lead, leads, float(earned[0].sum()), errors)


def _doubted(fit: DemandFit, scope: Scope) -> Shop:
    """The shop in which every price but list sells as little as the doubts about the model suggest.

    A price that pays there pays whether the model or the doubt is right. A failed test counts with a standard error
    more. Switching that could not be measured counts against cuts, which would then only move sales about.
    """
    rungs = np.union1d(scope.ladder, 1.0)
    penalty = fit.unseen_switching * discount(np.log(rungs))
    for _, test in fit.misfits.groupby("test"):
        penalty += np.interp(rungs, test["multiplier"], (test["std_error"] - test["effect"]).clip(lower=0))
    return replace(scope.shop, penalty=(rungs, penalty))


def plan_table(scope: Scope, plan: Plan, evidence: Evidence) -> pd.DataFrame:
    """A row per period and series, less the excluded ones."""
    planned = ~scope.menu.is_excluded
    shop, multiplier = scope.shop.only(planned), plan.policy.multipliers[:, planned]
    columns = {"multiplier": multiplier.round(6), "price": shelf_price(shop.list_price, multiplier)}
    return calendar_table(shop, columns, {"evidence": evidence})


def plan_spells(scope: Scope, plan: Plan, evidence: Evidence) -> pd.DataFrame:
    shop, path = scope.shop, plan.policy.multipliers
    begins = np.diff(path.round(6), axis=0, prepend=np.nan) != 0
    series, start = np.nonzero((begins & ~scope.menu.is_excluded).T)
    following = np.roll(start, -1)
    multiplier = path[start, series]
    return shop.ids.iloc[series].assign(
        date=shop.calendar.date_of(start),
        until=shop.calendar.date_of(np.where(following, following, len(path))) - np.timedelta64(1, "D"),
        multiplier=multiplier.round(6),
        price=shelf_price(shop.list_price[series], multiplier),
        evidence=evidence,
    )


def plan_status(plan: Plan) -> pd.DataFrame:
    row = {
        "planned": True,
        "style": "high_low" if plan.is_high_low else "constant",
        "high_low_lead": plan.lead,
        "lead_ci_low": np.quantile(plan.leads, 0.025),
        "lead_ci_high": np.quantile(plan.leads, 0.975),
        "lead_chance": np.mean(plan.leads > 1e-6),
        "high_low_lead_percent": 100 * plan.lead / plan.constant_total if plan.constant_total > 0 else np.nan,
    }
    return pd.DataFrame([row])


def plan_by_series(scope: Scope, plan: Plan, rule_earned: Floats, evidence: Evidence) -> pd.DataFrame:
    shop, menu, path = scope.shop, scope.menu, plan.policy.multipliers
    earned, settled = shop.earned_along(path), path[len(path) // 2 :]
    # At the end of the ladder, and not merely at a limit of its own.
    at_top, at_bottom = (menu.allowed[end] & (settled == menu.multipliers[end]).all(axis=0) for end in (-1, 0))
    beside, steps = shop.around(scope.today[0]), np.diff(path, axis=0)
    spilled = beside.spilled(*[path.mean(axis=0) * shop.list_price] * 2) - beside.spilled(*[shop.today_price] * 2)
    return shop.ids.assign(
        list_price=shop.list_price,
        today_price=shop.today_price,
        final_price=shelf_price(shop.list_price, path[-1]),
        is_cycled=(steps > 0).any(axis=0) & (steps < 0).any(axis=0),
        change=earned - shop.earned_along(scope.today),
        neighbours=spilled * scope.periods,
        last_price=shop.price,
        first_price=shelf_price(shop.list_price, path[0]),
        lowest_price=shelf_price(shop.list_price, path.min(axis=0)),
        highest_price=shelf_price(shop.list_price, path.max(axis=0)),
        mean_multiplier=path.mean(axis=0),
        changes=np.count_nonzero(steps, axis=0),
        edge=np.array([None, "bottom", "top"])[np.where(at_top, 2, at_bottom)],
        earned=earned,
        gain=earned - rule_earned,
        measure=shop.measure,
        evidence=evidence,
    )[~menu.is_excluded]


def reason_to_withhold(
    scope: Scope, evidence: Evidence, doubts: list[str], aim: Measure, allow_observational: bool
) -> str | None:
    """`doubts` are the identification faults that no setting overrides."""
    if evidence == "observational" and not allow_observational:
        return "No price was set at random, so these logs cannot show what another price would earn."
    if doubts:
        return doubts[0]
    if scope.shop.measure != aim:
        return 'There are no costs, so margin is unknown. Supply unit_cost, or set aim = "revenue" under [plan].'
    if scope.menu.is_excluded.all():
        return "Every product is excluded under [rules], or has no tested price that covers its cost."
    return None


def rule_costs(scope: Scope, ladder: Sequence[float]) -> pd.DataFrame:
    rows = []
    for rule, relaxed in _relaxed(scope, np.array(ladder)):
        touched = np.arange(len(scope.shop.ids))
        if rule in ("min_price", "max_price", "min_margin", "exclude"):
            differs = (relaxed.menu.allowed != scope.menu.allowed) | (
                relaxed.menu.multipliers != scope.menu.multipliers
            )
            touched = np.flatnonzero(differs.any(axis=0))
            if scope.shop.has("category"):  # their neighbours' best prices may change too
                touched = np.flatnonzero(np.isin(scope.shop.groups.group, scope.shop.groups.group[touched]))
        cost, changed = _cost(scope.only(touched), relaxed.only(touched)) if len(touched) else (0.0, 0)
        rows.append({"rule": rule, "cost": cost, "series_affected": changed, "measure": scope.shop.measure})
    return pd.DataFrame(rows)


def _relaxed(scope: Scope, ladder: np.ndarray) -> Iterator[tuple[str, Scope]]:
    for name in ("min_price", "max_price"):
        limit = getattr(scope.shop, name)
        if not np.isnan(limit).all():
            yield name, replace(scope, shop=replace(scope.shop, **{name: np.full_like(limit, np.nan)}))
    for name, off in vars(Rules()).items():
        if getattr(scope.rules, name) not in (off, []) and name != "below_cost":  # which binds nothing
            yield name, replace(scope, rules=replace(scope.rules, **{name: off}))
    free = replace(scope, shop=scope.shop.beyond_evidence(), ladder=ladder)
    if free.menu.allowed.sum() > scope.menu.allowed.sum():
        yield "within_evidence", free


def _cost(bound: Scope, relaxed: Scope) -> tuple[float, int]:
    series, weight = bound.sampled
    bound, free = bound.sample, replace(relaxed, shop=relaxed.shop.sample(series, weight)).optimum
    paths = free.policy.multipliers, bound.optimum.policy.multipliers
    without, within = (bound.shop.earned_along(path) + free.left_behind(bound.shop, path) for path in paths)
    return max(float((without - within) @ weight), 0.0), round(float((paths[0] != paths[1]).any(axis=0) @ weight))
