"""What it costs to charge a random price on some days instead of the plan's, and the promotion trap."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricing_pipeline.core.evaluation.simulator import run_policy
from pricing_pipeline.core.policies.preset import Constant
from pricing_pipeline.core.policies.rules import Menu
from pricing_pipeline.core.studies.lineup import Lineup

SHARES = (0.05, 0.10, 0.20)
_WIDTHS = (1 / 3, 2 / 3, 1, 4 / 3)  # of the ladder's own
_RUNS = 16
_TRAP_DAYS = 42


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
