"""Rungs of the ladder that a log could never have shown."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.market.ladder import OFF_LADDER, rung_of
from pricing_pipeline.core.market.panel import Panel

_finding = partial(Finding, "zero_propensity")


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
            yield _finding("warning", f"{message} Add it to the next experiment.", multiplier=multiplier)
        elif not in_history and not panel.randomised.all():
            message = f"The history never charged {price}: it had probability zero there."
            if in_experiment:
                yield _finding("info", f"{message} The experiment covers it.", multiplier=multiplier)
            else:
                yield _finding("warning", f"{message} Run an experiment that draws it.", multiplier=multiplier)

    if charged.all() and not panel.randomised.any():
        yield _finding(
            "warning",
            "No price was drawn at random, so on each row every other price had probability zero. "
            "Run an experiment, and log each draw's assignment_prob.",
        )
    off_ladder = panel.randomised & (rung == OFF_LADDER) & (panel.recorded.vector < 0)
    if off_ladder.sum() > 0.01 * panel.randomised.sum():
        yield _finding(
            "warning",
            f"{off_ladder.sum() / panel.randomised.sum():.0%} of randomised rows charge a price that is not on "
            "the ladder. Check the list prices, or set ladder under [plan] to the multipliers that were drawn.",
        )
