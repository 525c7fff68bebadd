"""The Python interface: pandas frames in and out."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pricing_pipeline.arrays import Floats
from pricing_pipeline.checks.audit import audit
from pricing_pipeline.contracts.findings import findings_table
from pricing_pipeline.contracts.inputs import PRODUCTS, logs_schema
from pricing_pipeline.contracts.validation import conform, empty
from pricing_pipeline.demand.fit import fit_panel
from pricing_pipeline.demand.options import ModelOptions
from pricing_pipeline.demand.result import DemandFit
from pricing_pipeline.errors import InputError, NotIdentifiedError, PricingError
from pricing_pipeline.evaluation.importance import Weights, importance_estimates
from pricing_pipeline.evaluation.off_policy import Reward, estimate_policies
from pricing_pipeline.evaluation.simulator import LONGEST_HORIZON_DAYS, run_policy
from pricing_pipeline.market.equation import Anchor
from pricing_pipeline.market.ladder import STANDARD_LADDER
from pricing_pipeline.market.panel import Panel, build_panel
from pricing_pipeline.policies.preset import Constant
from pricing_pipeline.policies.protocol import Policy

__all__ = ["Constant", "InputError", "NotIdentifiedError", "PricingError"]


def fit_demand(
    logs: pd.DataFrame,
    products: pd.DataFrame | None = None,
    *,
    controls: Sequence[str] = (),
    anchor: Anchor | None = None,
    memory: float | None = None,
    pooled: bool | None = None,
    time_effects: bool | None = None,
) -> DemandFit:
    """Fit demand, from the randomised rows if there are any. The data decides each option left as None.

    Raises NotIdentifiedError if the logs cannot give a price effect.
    """
    options = ModelOptions(controls, anchor, memory, pooled, time_effects)
    return fit_panel(_panel(logs, products, controls), options)


def check_logs(
    logs: pd.DataFrame, products: pd.DataFrame | None = None, *, controls: Sequence[str] = ()
) -> pd.DataFrame:
    """The pipeline's checks on these logs, as a `findings` table."""
    options = ModelOptions(controls)
    return findings_table(audit(_panel(logs, products, controls), options, STANDARD_LADDER).findings)


def evaluate(
    logs: pd.DataFrame, products: pd.DataFrame | None, policy: Policy, reward: Reward = "margin"
) -> pd.DataFrame:
    """The policy's mean reward over the randomised rows, as a `policy_estimates` table."""
    return estimate_policies(_panel(logs, products), [_policy(policy)], reward)


def estimate_value(
    reward: ArrayLike, logged_prob: ArrayLike, target_prob: ArrayLike, cluster: ArrayLike | None = None
) -> pd.DataFrame:
    """IPS and self-normalised IPS on any bandit log.

    Each probability is that of the action logged on the row, and may be one number for all rows.
    Rows with the same `cluster` shared one draw.
    """
    rewards = _numbers("reward", reward, None)
    logged, target = (
        _numbers("logged_prob", logged_prob, len(rewards)),
        _numbers("target_prob", target_prob, len(rewards)),
    )
    if logged.min() <= 0 or logged.max() > 1:
        raise InputError("logged_prob must be above 0 and at most 1: a logged action had some chance.")
    if target.min() < 0 or target.max() > 1:
        raise InputError("target_prob must be between 0 and 1.")
    draws = None if cluster is None else pd.factorize(pd.Series(cluster))[0]
    if draws is not None and (len(draws) != len(rewards) or draws.min() < 0):
        raise InputError(f"cluster must have a label for each of the {len(rewards):,} rewards.")
    return importance_estimates(rewards, Weights.of(logged, target, draws))


def simulate(fit: DemandFit, policy: Policy, days: int = 180) -> pd.DataFrame:
    """What the model expects the policy to sell and earn in each period after the logs end."""
    shop = fit.shop()
    if not (isinstance(days, Integral) and 1 <= days <= LONGEST_HORIZON_DAYS):
        raise InputError(f"days must be a whole number from 1 to {LONGEST_HORIZON_DAYS}, not {days!r}.")
    run = run_policy(shop, _policy(policy), shop.calendar.periods_in(days))
    return run.by_period().assign(evidence=fit.model.evidence)


def _panel(logs: pd.DataFrame, products: pd.DataFrame | None, controls: Sequence[str] = ()) -> Panel:
    products = empty(PRODUCTS) if products is None else conform(products, PRODUCTS)
    return build_panel(conform(logs, logs_schema(controls)), products, controls)


def _policy(policy: Policy) -> Policy:
    if not hasattr(policy, "choose"):
        raise InputError(f"Expected a policy, such as Constant(1.10), not {policy!r}.")
    return policy


def _numbers(name: str, values: ArrayLike, length: int | None) -> Floats:
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers.") from None
    if length and numbers.ndim == 0:
        numbers = np.full(length, numbers)
    if numbers.ndim != 1 or not len(numbers) or len(numbers) != (length or len(numbers)):
        raise InputError(f"{name} must have one number for each row of the log, not the shape {numbers.shape}.")
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} is missing or infinite at position {np.argmin(np.isfinite(numbers))}.")
    return numbers
