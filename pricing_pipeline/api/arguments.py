"""What callers pass, validated and in the form that the core takes."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pricing_pipeline.core.checks.totals import require_no_totals
from pricing_pipeline.core.contracts.inputs import PRODUCTS, logs_schema
from pricing_pipeline.core.contracts.tables import conform, conform_input, table, text
from pricing_pipeline.core.contracts.tables import day as day_column
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.core.evaluation.simulator import LONGEST_HORIZON_DAYS
from pricing_pipeline.core.market.frames import NO_PRODUCTS, build_panel
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.policies.preset import (
    require_known_names,
)
from pricing_pipeline.core.policies.protocol import Custom, Policy
from pricing_pipeline.core.studies.scope import PlanOptions, Scope, scope_of

_DATE = table("the call", "", date=day_column("The first day."))
_IDS = table("the call", "", id=text("A store or a product."))


def ids_of(names: Iterable[Any] | None) -> list[str]:
    listed = [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]
    return list(conform(pd.DataFrame({"id": listed}), _IDS)["id"])


def day_of(date: Any) -> np.datetime64:
    return np.datetime64(conform(pd.DataFrame({"date": [date]}), _DATE)["date"][0], "D")


def panel_of(logs: pd.DataFrame, products: pd.DataFrame | None, controls: Sequence[str] = ()) -> Panel:
    # A panel shows a repeated key for free, so pandera looks for them only when there is something to report.
    panel = build_panel(logs_of(logs, controls, check_keys=False), products_of(products), controls=controls)
    if panel.has_repeated_key:
        logs_of(logs, controls)
    return panel


def logs_of(logs: pd.DataFrame, controls: Sequence[str], *, check_keys: bool = True) -> pd.DataFrame:
    logs = conform_input(logs, logs_schema(controls), check_keys=check_keys)
    require_no_totals(logs)
    return logs


def products_of(products: pd.DataFrame | None) -> pd.DataFrame:
    return NO_PRODUCTS if products is None else conform_input(products, PRODUCTS)


def policy_of(policy: Any, catalogue: pd.DataFrame) -> Policy:
    if not hasattr(policy, "choose") and not callable(policy):
        raise InputError(f"Expected a policy, such as Constant(1.10), not a {type(policy).__name__}.")
    require_known_names(policy, catalogue)
    is_ours = type(policy).__module__.startswith("pricing_pipeline.")
    return policy if is_ours else Custom(policy, getattr(policy, "name", getattr(policy, "__name__", "custom")))


def require_fit(fit: DemandFit, days: int) -> None:
    if not isinstance(fit, DemandFit):
        raise InputError(f"Expected the result of fit_demand, not a {type(fit).__name__}.")
    if not (isinstance(days, Integral) and 1 <= days <= LONGEST_HORIZON_DAYS):
        raise InputError(f"days must be a whole number from 1 to {LONGEST_HORIZON_DAYS}, not {days!r}.")


def sound_scope(fit: DemandFit, options: PlanOptions) -> Scope:
    require_fit(fit, options.days)
    scope = scope_of(fit, options)
    if scope.conflicts:
        raise InputError("\n".join(list(scope.conflicts.values())[:10]))
    return scope
