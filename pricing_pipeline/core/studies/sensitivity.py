"""What being wrong would cost: under another model, or by charging other prices than the plan."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.evaluation.simulator import run_policy
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.paths import price_path
from pricing_pipeline.core.policies.preset import Constant
from pricing_pipeline.core.policies.rules import Menu
from pricing_pipeline.core.studies.lineup import Lineup
from pricing_pipeline.core.studies.scenarios import Scenario

_STRONGEST_COMPETITOR = -50.0
SHARES = (0.05, 0.10, 0.20)
_WIDTHS = (1 / 3, 2 / 3, 1, 4 / 3)  # of the ladder's own
_RUNS = 16
_TRAP_DAYS = 42


def study_sensitivity(lineup: Lineup, scenarios: list[Scenario]) -> dict[str, pd.DataFrame]:
    """sensitivity, policy_regrets and robustness. The scenarios' shops are the sampled series."""
    series, weight = lineup.scope.sampled
    scope, plan = lineup.scope.sample, lineup.plan

    def chosen_under(shop: Shop) -> Floats:
        """The same kind of plan as ours."""
        believed = replace(scope, shop=shop)
        return (believed.optimum.policy if plan.is_high_low else believed.fixed).multipliers

    models = [Scenario("fitted", "As fitted", scope.shop), *scenarios]
    best = {each.name: chosen_under(each.shop) for each in models}
    paths = {
        policy.name: price_path(lineup.scope.shop, policy, scope.periods, 0)[0][:, series]
        for policy in lineup.for_simulator()
    } | {f"best_for_{each.name}": best[each.name] for each in scenarios if each.is_plausible}

    def total(shop: Shop, path: Floats) -> float:
        return float(shop.earned_along(path) @ weight)

    regrets = _regrets(models, paths, best, total)
    robustness = _least_worst(regrets) | _competitor_break_even(scope.shop, paths["plan"], paths["rule"], total)
    tables = {
        "sensitivity": pd.DataFrame([_loss(each, scope.shop, best, weight) for each in scenarios]),
        "policy_regrets": regrets,
        "robustness": pd.DataFrame([robustness | {"series": len(series)}]),
    }
    return {
        name: table.assign(measure=scope.shop.measure, evidence=lineup.fit.model.evidence)
        for name, table in tables.items()
    }


def _loss(scenario: Scenario, fitted: Shop, best: dict[str, Floats], weight: Floats) -> dict[str, object]:
    chosen, scored = ("fitted", scenario.name) if scenario.is_change else (scenario.name, "fitted")
    shop = scenario.shop if scenario.is_change else fitted
    right, wrong = (float(shop.earned_along(best[name]) @ weight) for name in (scored, chosen))
    regret = max(right - wrong, 0.0)
    return {
        "scenario": scenario.name,
        "regret": regret,
        "regret_percent": 100 * regret / right if right > 0 else np.nan,
        "prices_changed": round(float((best[chosen] != best[scored]).any(axis=0) @ weight)),
        "description": scenario.description,
        "chosen_under": chosen,
        "scored_under": scored,
    }


def _regrets(
    models: list[Scenario], paths: dict[str, Floats], best: dict[str, Floats], total: Callable[[Shop, Floats], float]
) -> pd.DataFrame:
    tables = []
    for model in models:
        earned = np.array([total(model.shop, path) for path in paths.values()])
        most = max(earned.max(), total(model.shop, best[model.name]))
        percent = 100 * (most - earned) / most if most > 0 else np.nan
        figures = {"earned": earned, "regret": most - earned, "regret_percent": percent}
        tables.append(
            pd.DataFrame({"policy": list(paths), "model": model.name, "plausible": model.is_plausible, **figures})
        )
    return pd.concat(tables, ignore_index=True)


def _least_worst(regrets: pd.DataFrame) -> dict[str, object]:
    worst = regrets[regrets["plausible"]].groupby("policy", sort=False)["regret"].max()
    # Where others tie with the plan, it is the plan.
    safest = "plan" if worst["plan"] <= worst.min() + 1e-6 * worst.max() else worst.idxmin()
    return {"safest_policy": safest, "safest_worst_regret": worst[safest], "plan_worst_regret": worst["plan"]}


def _competitor_break_even(
    shop: Shop, plan: Floats, rule: Floats, total: Callable[[Shop, Floats], float]
) -> dict[str, object]:
    """Null where no competitor would undo the plan's lead; zero where it has none."""

    def lead(slope: float) -> float:
        return total(replace(shop, competitor=slope), plan) - total(replace(shop, competitor=slope), rule)

    slope = (
        0.0
        if lead(0.0) <= 0
        else np.nan
        if lead(_STRONGEST_COMPETITOR) > 0
        else brentq(lead, _STRONGEST_COMPETITOR, 0, xtol=1e-4)
    )
    return {"competitor_slope": slope, "competitor_share_lost": 1 - 1.1**slope}


def exploration_costs(lineup: Lineup, ladder: Sequence[float]) -> pd.DataFrame:
    """Every share and width meets the same random numbers. Steps and holds do not bind these days."""
    series, weight = lineup.scope.sampled
    scope, path = lineup.scope.sample, lineup.plan.policy.multipliers[:, None, series]
    planned = float(scope.shop.earned_along(path)[0] @ weight)
    when, which = np.random.default_rng(0).random((2, scope.periods, _RUNS, len(series)))
    rows = []
    for width in _WIDTHS:
        rungs = np.maximum(1 + width * (np.array(ladder) - 1), 0.05)
        menu = Menu.of(scope.shop.beyond_evidence(), rungs, scope.rules)
        choices, allowed_first = menu.allowed.sum(axis=0), np.argsort(~menu.allowed, axis=0, kind="stable")
        drawn = menu.at(allowed_first[(which * choices).astype(np.intp), np.arange(len(series))])
        for share in SHARES:
            explored = np.where((when < share) & (choices > 0), drawn, path)
            cost = planned - float(scope.shop.earned_along(explored).mean(axis=0) @ weight)
            percent = 100 * cost / planned if planned > 0 else np.nan
            rows.append((share, rungs[0], rungs[-1], width == 1, cost, percent))
    table = pd.DataFrame(rows, columns=["share_of_days", "lowest", "highest", "is_own_ladder", "cost", "cost_percent"])
    return table.assign(measure=scope.shop.measure, evidence=lineup.fit.model.evidence)


def promotion_trap(lineup: Lineup) -> pd.DataFrame:
    """From list: what each period earns after a cut and after a rise, as a share of staying at list."""
    shop, weight = lineup.scope.sample.shop.from_list(), lineup.scope.sampled[1]
    periods = shop.calendar.periods_in(_TRAP_DAYS)
    multipliers = np.unique([lineup.scope.ladder[0], 1.0, lineup.scope.ladder[-1]])
    earned = np.array(
        [run_policy(shop, Constant(each), periods).figures[shop.measure] @ weight for each in multipliers]
    )
    at_list = earned[multipliers == 1]
    table = {
        "multiplier": multipliers.repeat(periods),
        "day": np.tile(np.arange(periods) * shop.calendar.period_days + 1, len(multipliers)),
        "earned": earned.ravel(),
        "percent_of_list": (100 * earned / np.where(at_list > 0, at_list, np.nan)).ravel(),
    }
    return pd.DataFrame(table).assign(measure=shop.measure, evidence=lineup.fit.model.evidence)
