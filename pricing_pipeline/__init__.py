"""What another pricing policy would earn, and how far to trust that."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pricing_pipeline.api import (
        ByCategory,
        Choice,
        Constant,
        InputError,
        NotIdentifiedError,
        PriceChange,
        PriceList,
        PricingError,
        Promotions,
        RandomMix,
        Rules,
        State,
        assign,
        check_logs,
        design_test,
        evaluate,
        fit_demand,
        optimal_plan,
        read_rollout,
        read_test,
        review_promotions,
        rollout,
        simulate,
        what_if,
    )
    from pricing_pipeline.core.evaluation.any_log import estimate_value

__all__ = [
    "ByCategory",
    "Choice",
    "Constant",
    "InputError",
    "NotIdentifiedError",
    "PriceChange",
    "PriceList",
    "PricingError",
    "Promotions",
    "RandomMix",
    "Rules",
    "State",
    "assign",
    "check_logs",
    "design_test",
    "estimate_value",
    "evaluate",
    "fit_demand",
    "optimal_plan",
    "read_rollout",
    "read_test",
    "review_promotions",
    "rollout",
    "simulate",
    "what_if",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `pricing --help` does not wait for pandas.
    if name in __all__:
        module = "core.evaluation.any_log" if name == "estimate_value" else "api"
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
