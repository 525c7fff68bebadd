"""The Python interface: pandas frames in and out."""

from pricing_pipeline.api.changes import design_test, read_rollout, read_test, review_promotions, rollout
from pricing_pipeline.api.models import assign, check_logs, evaluate, fit_demand, optimal_plan, simulate, what_if
from pricing_pipeline.core.errors import InputError, NotIdentifiedError, PricingError
from pricing_pipeline.core.policies.preset import ByCategory, Constant, PriceChange, PriceList, Promotions, RandomMix
from pricing_pipeline.core.policies.protocol import Choice, State
from pricing_pipeline.core.policies.rules import Rules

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
