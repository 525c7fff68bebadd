"""What each rule costs: the optimum without it, less the optimum with all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.policies.rules import Rules
from pricing_pipeline.core.studies.scope import Scope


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
