"""Whether prices were drawn as often as the logged probabilities say.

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
from pricing_pipeline.core.market.draws import draws_of
from pricing_pipeline.core.market.ladder import charges
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.support import Support

_finding = partial(Finding, "propensity_calibration", "warning")
_FALSE_ALARM_RATE = 0.005
_SMALLEST_GAP = 0.05  # relative; a probability logged as 0.14 for a seventh is no fault
_ADVICE = "Log the probability actually drawn from, after floors and limits; until then, distrust ips and snips."


def check_propensity_calibration(panel: Panel, ladder: Floats) -> Iterator[Finding]:
    rows = np.flatnonzero(panel.randomised)
    if not len(rows):
        return
    rows = np.sort(rows[group_first(draws_of(panel, rows))])
    recorded = panel.recorded.chance_of(rows, panel.drawn_multiplier[rows], panel.list_price[rows])
    if differing := int(np.sum(np.abs(recorded - panel.probability[rows]) > 0.006)):
        yield _finding(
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
            yield _finding(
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
