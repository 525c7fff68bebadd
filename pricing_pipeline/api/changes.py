"""Measure changes of price: a rollout, a store test, past promotions."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pricing_pipeline.api.arguments import (
    day_of,
    ids_of,
    logs_of,
    panel_of,
    products_of,
    sound_scope,
)
from pricing_pipeline.core.checks.identification import doubts_about
from pricing_pipeline.core.contracts.stored import ROLLOUTS
from pricing_pipeline.core.contracts.tables import conform, conform_input, empty, with_columns
from pricing_pipeline.core.demand.fit import fit_panel
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.errors import InputError, NotIdentifiedError
from pricing_pipeline.core.experiments import watching
from pricing_pipeline.core.experiments.holes import faulty_dates, missing_units
from pricing_pipeline.core.experiments.rollout import (
    KEYS,
    alternates,
    draw_holdout,
    draw_periods,
    standing_of,
    starting_on,
)
from pricing_pipeline.core.history import next_test
from pricing_pipeline.core.history.grid import Grid
from pricing_pipeline.core.history.promotions import PROMOTIONS, review
from pricing_pipeline.core.history.spells import Spells
from pricing_pipeline.core.history.store_tests import TEST_RESULTS, Change, read_change
from pricing_pipeline.core.market.frames import build_panel
from pricing_pipeline.core.policies.rules import Rules
from pricing_pipeline.core.studies.plan import choose_plan, plan_spells, reason_to_withhold
from pricing_pipeline.core.studies.scope import PlanOptions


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
    options, day = ModelOptions(**model), day_of(date)
    logs = logs_of(logs, options.controls)
    panel = build_panel(logs[logs["date"] < day], products_of(products), controls=options.controls)
    fit = fit_panel(panel, options)
    scope = sound_scope(fit, PlanOptions(rules=rules or Rules()))
    if reason := reason_to_withhold(scope, fit.model.evidence, doubts_about(fit), "margin", False):
        raise NotIdentifiedError(reason)
    plan = choose_plan(fit, scope)
    plan = replace(plan, policy=plan.fixed) if plan.is_high_low else plan
    spells = starting_on(plan_spells(scope, plan, fit.model.evidence), pd.Timestamp(day))
    if alternate:
        return conform(draw_periods(standing_of(panel), spells, fit.memory_days, seed, scope.rules), ROLLOUTS)
    return conform(draw_holdout(standing_of(panel), spells, holdout, seed), ROLLOUTS)


def read_rollout(logs: pd.DataFrame, products: pd.DataFrame | None, rollout: pd.DataFrame) -> pd.DataFrame:
    """A row per date since the rollout began: its lift in margin up to that date, an interval, and the advice.

    It compares the arms as they were drawn, whatever was charged. Include the logs from before it began.
    Warns of dates on which sales are missing.
    """
    names = ["date", *KEYS, "arm", "assignment_id", *["until", "washout_days"] * alternates(rollout)]
    rollout = conform_input(rollout, with_columns(ROLLOUTS, {name: ROLLOUTS.columns[name] for name in names}))
    panel = panel_of(logs, products)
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
    change = Change("test", day_of(start), None if end is None else day_of(end), ids_of(stores), ids_of(product_ids))
    panel = panel_of(logs, products)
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
    return conform(next_test.design_test(Grid.of(panel_of(logs, products)), stores, weeks, seed), next_test.TEST_DESIGN)


def review_promotions(logs: pd.DataFrame, products: pd.DataFrame | None = None) -> pd.DataFrame:
    """Each past promotion and what it earned, cut and marketing together, as a `promotions` table."""
    return conform(
        review(Spells.of(Grid.of(panel_of(logs, products)))).get("promotions", empty(PROMOTIONS)), PROMOTIONS
    )
