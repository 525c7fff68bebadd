"""Whether the logs can give the effect of price at all, and if not, why."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pricing_pipeline.core.arrays import group_codes, group_sum
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.demand.evidence import sample_of
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import NotIdentifiedError, some_of
from pricing_pipeline.core.evaluation.importance import FEWEST_EFFECTIVE_DRAWS
from pricing_pipeline.core.market.logged_prices import usual_form
from pricing_pipeline.core.market.panel import ZEROS_ABSENT, Panel, lacks_zeros, share_absent

_MOST_ABSENT = 0.3  # of the periods, in logs that have no zero
_SOME, _NEARLY_ALL = 0.02, 0.9
_finding = partial(Finding, "identification")
_LEAST_REACHING_REFERENCE = 0.11  # of its variance: daily draws give 0.05, and weekly ones 0.28
_MORE_DATA = "Randomise more products, for more weeks."
_WIDEST_USEFUL_INTERVAL = 1.0  # of a slope that may be zero


def check_identification(panel: Panel, fit: DemandFit | NotIdentifiedError, options: ModelOptions) -> Iterator[Finding]:
    if isinstance(fit, NotIdentifiedError):
        yield _finding("warning", str(fit))
        return
    if fit.model.evidence == "observational":
        yield _finding("warning", _why_observational(panel, options))
        yield from (_finding("warning", message) for message in _signs_of_confounding(panel))
    elif panel.has_repeated_key:
        yield _finding(
            "warning",
            "Each visitor drew a price, which shows how a visit responds, but not whether a lasting price changes how "
            "many come, or what they expect. Prove the plan with a rollout.",
        )
    elif _is_redrawn_too_often(panel):
        yield _finding(
            "warning",
            "Prices are redrawn too often to separate the short run from the long run: customers never get used to "
            "one, so the long-run slope is mostly extrapolated. Hold each price for a week or more.",
        )
    doubts, (slope, half_width) = doubts_about(fit), fit.slope_across_evidence()
    yield from (_finding("warning", message) for message in doubts)
    if not doubts and slope + half_width >= 0 and 2 * half_width > _WIDEST_USEFUL_INTERVAL:
        message = (
            f"Sales clearly respond to a new price, but the lasting slope could be zero or positive ({_shown(fit)})."
        )
        yield _finding("warning", f"{message} {_MORE_DATA}")
    rivals = fit.anchors.loc[fit.anchors["plausible"] & ~fit.anchors["chosen"], "anchor"]
    if len(rivals):
        yield _finding(
            "info",
            f"The data cannot tell the '{fit.anchor}' anchor from {some_of(map(repr, rivals))}. "
            "More randomised weeks would settle it.",
        )
    dropped = [name for name in panel.controls if name not in set(fit.parameters["term"])]
    if dropped:
        yield _finding("info", f"The intercepts or other terms already explain {some_of(dropped)}: no estimate.")


def doubts_about(fit: DemandFit) -> list[str]:
    """The fault, if any, that makes the fit unfit to set prices by, whatever the evidence."""
    if fit.selection_bias:
        return [fit.selection_bias]
    if fit.has_positive_slope:
        return [
            f"In these logs sales rise with price ({_shown(fit)}). Either prices follow demand, or there is too little "
            "data. Randomise prices for longer."
        ]
    slope, half_width = fit.first_response
    if slope + half_width >= 0 and 2 * half_width > _WIDEST_USEFUL_INTERVAL:
        return [f"The response to price is too uncertain to tell from zero ({_shown(fit)}). {_MORE_DATA}"]
    if fit.model.evidence == "randomised" and fit.model.draws < FEWEST_EFFECTIVE_DRAWS:
        return [
            f"The experiment has only {fit.model.draws} draws; {FEWEST_EFFECTIVE_DRAWS} are needed. Randomise "
            "product by product and not sitewide, for more weeks."
        ]
    return []


def _shown(fit: DemandFit) -> str:
    slope, half_width = fit.slope_across_evidence()
    low, high = 1.1 ** np.minimum([slope - half_width, slope + half_width], 100) - 1  # an interval may be vast
    return f"a lasting 10% rise moves demand by {low:+.0%} to {high:+.0%}"


def _is_redrawn_too_often(panel: Panel) -> bool:
    """Whether little of the randomised variation in price lasts long enough to reach a usual reference."""
    rows, form = np.flatnonzero(panel.randomised), usual_form(panel)
    level = np.log(panel.multiplier[rows])
    level -= np.mean(level)
    # History is set aside, so that a reference still recovering from a sale does not count.
    prices = panel.list_price.copy()
    prices[rows] *= np.exp(level)
    reference = np.log(panel.reference_prices(form.anchor, form.memory, prices) / panel.list_price)[rows]
    return bool(np.mean(reference**2) < _LEAST_REACHING_REFERENCE * np.mean(level**2))


def _why_observational(panel: Panel, options: ModelOptions) -> str:
    consequence = "The slope is observational: it credits price with whatever else changed when prices did."
    if panel.randomised.any():
        try:
            sample_of(panel, panel.randomised, options)
        except NotIdentifiedError as error:
            return f"The randomised rows alone give no price effect. {error} {consequence}"
    return f"No price was randomised. {consequence} Run an experiment before setting prices."


def _signs_of_confounding(panel: Panel) -> Iterator[str]:
    def within_series(values: np.ndarray) -> np.ndarray:
        return values - (group_sum(panel.series, values) / np.bincount(panel.series))[panel.series]

    moves = within_series(np.log(panel.multiplier))
    period = group_codes(panel.period)
    common = np.sum(group_sum(period, moves) ** 2 / np.bincount(period))
    if panel.n_series > 1 and common > 0.9 * (moves @ moves):
        yield (
            "Prices change only sitewide, so their effect cannot be told from the marketing or season of "
            "those dates. Randomise prices product by product."
        )
    if _price_follows_quantity(panel):
        yield (
            "Price looks derived from quantity (revenue over units), so volume discounts make large orders "
            "look like a response to low prices, and the slope is not causal. Log the price on display."
        )
    if not lacks_zeros(panel) and panel.units.min() > 0 and share_absent(panel).mean() > _MOST_ABSENT:
        yield ZEROS_ABSENT


def _price_follows_quantity(panel: Panel) -> bool:
    """Many prices are no whole number of cents, yet price times units is."""

    def in_cents(amount: np.ndarray) -> np.ndarray:
        return np.abs(amount * 100 - np.round(amount * 100)) < 1e-3

    odd = ~in_cents(panel.price) & (panel.units > 1)
    # A list price times a multiplier can be odd too, but then units bring it back only by chance.
    return bool(odd.mean() > _SOME and in_cents(panel.price[odd] * panel.units[odd]).mean() > _NEARLY_ALL)
