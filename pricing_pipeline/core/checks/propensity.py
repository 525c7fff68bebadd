"""Whether every rung could be drawn, and was drawn as often as the logged probabilities say.

Over N draws that could give a rung, those that did, each counted 1 / probability times, should
number N. With recorded vectors the expected count is known outright.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import betainc

from pricing_pipeline.core.arrays import Floats, Ints, group_first
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.errors import counted
from pricing_pipeline.core.market.draws import Support, draws_of
from pricing_pipeline.core.market.ladder import OFF_LADDER, charges, rung_of
from pricing_pipeline.core.market.panel import Panel

_ROUNDING = 0.006  # of a probability that is logged to two places
_zero_propensity = partial(Finding, "zero_propensity")
_miscalibrated = partial(Finding, "propensity_calibration", "warning")
_FALSE_ALARM_RATE = 0.005
_SMALLEST_GAP = 0.05  # relative; a probability logged as 0.14 for a seventh is no fault
_ADVICE = "Log the probability actually drawn from, after floors and limits; until then, distrust ips and snips."


def check_zero_propensity(panel: Panel, ladder: Floats) -> Iterator[Finding]:
    rung = rung_of(panel.drawn_multiplier, panel.list_price, ladder)
    charged = np.isin(np.arange(len(ladder)), rung[~panel.randomised])
    rows = np.flatnonzero(panel.randomised)
    drawn = np.isin(np.arange(len(ladder)), rung[rows])
    drawn |= [(panel.recorded.chance_of(rows, each, panel.list_price[rows]) > 0).any() for each in ladder]

    for multiplier, in_history, in_experiment in zip(ladder.tolist(), charged, drawn, strict=True):
        price = f"{multiplier:.2f} of list price"
        if panel.randomised.any() and not in_experiment:
            message = f"The experiment never drew {price}, so no policy that charges it can be valued from the logs."
            yield _zero_propensity("warning", f"{message} Add it to the next experiment.", multiplier=multiplier)
        elif not in_history and not panel.randomised.all():
            message = f"The history never charged {price}: it had probability zero there."
            if in_experiment:
                yield _zero_propensity("info", f"{message} The experiment covers it.", multiplier=multiplier)
            else:
                yield _zero_propensity("warning", f"{message} Run an experiment that draws it.", multiplier=multiplier)

    if charged.all() and not panel.randomised.any():
        yield _zero_propensity(
            "warning",
            "No price was drawn at random, so on each row every other price had probability zero. "
            "Run an experiment, and log each draw's assignment_prob.",
        )
    off_ladder = panel.randomised & (rung == OFF_LADDER) & (panel.recorded.vector < 0)
    if off_ladder.sum() > 0.01 * panel.randomised.sum():
        yield _zero_propensity(
            "warning",
            f"{off_ladder.sum() / panel.randomised.sum():.0%} of randomised rows charge a price that is not on "
            "the ladder. Check the list prices, or set ladder under [plan] to the multipliers that were drawn.",
        )


def check_propensity_calibration(panel: Panel, ladder: Floats) -> Iterator[Finding]:
    rows = np.flatnonzero(panel.randomised)
    if not len(rows):
        return
    rows = np.sort(rows[group_first(draws_of(panel, rows))])
    recorded = panel.recorded.chance_of(rows, panel.drawn_multiplier[rows], panel.list_price[rows])
    if differing := int(np.sum(np.abs(recorded - panel.probability[rows]) > _ROUNDING)):
        yield _miscalibrated(
            f"On {counted(differing, 'draw')}, assignment_prob is not the entry of assignment_probs. {_ADVICE}"
        )

    support = Support(panel, rows)
    for multiplier in ladder.tolist():
        is_open = support.could_draw(np.full((1, len(rows)), multiplier))[0]
        drawn, expected, trials = _counts(panel, rows[is_open], multiplier)
        if (
            expected
            and abs(drawn / expected - 1) > _SMALLEST_GAP
            and _p_value(drawn, expected, trials) < _FALSE_ALARM_RATE / len(ladder)
        ):
            yield _miscalibrated(
                f"{multiplier:.2f} of list price was drawn {drawn / expected:.2f} times as often as its logged "
                f"probabilities say, over {counted(trials, 'draw')}. {_ADVICE}",
                multiplier=multiplier,
            )


def _counts(panel: Panel, rows: Ints, multiplier: float) -> tuple[float, float, int]:
    """Successes, expected successes and trials of a binomial with the same spread."""
    list_price = panel.list_price[rows]
    matches = charges(panel.drawn_multiplier[rows], multiplier, list_price)
    recorded = panel.recorded.chance_of(rows, multiplier, list_price)
    if not np.isnan(recorded).any():
        return float(matches.sum()), float(recorded.sum()), len(rows)
    inverse = 1 / panel.probability[rows[matches]]
    if not len(inverse):
        return 0.0, 0.0, len(rows)
    chance = inverse.sum() / (inverse @ inverse)
    if inverse.sum() < len(rows) and np.ptp(inverse) > 0.05 * inverse.min():
        # Where probabilities vary, a shortfall may be long odds that never came up.
        chance = panel.probability[rows].min()
    return float(inverse.sum() * chance), len(rows) * float(chance), len(rows)


def _p_value(drawn: float, expected: float, trials: int) -> float:
    """Two-sided, from binomial tails that also take fractional counts."""
    chance, drawn = expected / trials, min(drawn, trials)
    at_least = betainc(drawn, trials - drawn + 1, chance) if drawn else 1.0
    at_most = betainc(trials - drawn, drawn + 1, 1 - chance) if drawn < trials else 1.0
    return 2 * float(min(at_least, at_most))
