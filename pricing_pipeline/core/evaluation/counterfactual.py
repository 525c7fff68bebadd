"""What a policy would have charged on the randomised rows of the logs."""

from dataclasses import dataclass

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints
from pricing_pipeline.core.market.equation import next_reference
from pricing_pipeline.core.market.logged_prices import Form
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.policies.paths import LONG_AGO, is_same_price, uniforms_of
from pricing_pipeline.core.policies.protocol import Choice, Policy, State


@dataclass(frozen=True)
class Opening:
    """Each series as the first randomised period finds it."""

    period: int
    list_price: Floats
    price: Floats
    reference: Floats


@dataclass(frozen=True)
class Choices:
    multipliers: Floats  # (rungs, randomised rows)
    probabilities: Floats
    prices: Floats  # for every row of the panel: those that customers would have seen

    def take(self, positions: Ints) -> "Choices":
        return Choices(self.multipliers[:, positions], self.probabilities[:, positions], self.prices)


def opening_of(panel: Panel, form: Form) -> Opening:
    period = int(panel.period[panel.randomised.argmax()])
    first, last = panel.first_row, np.full(panel.n_series, -1)
    np.maximum.at(last, panel.series[panel.period < period], np.arange(np.sum(panel.period < period)))
    is_new, row = last < 0, np.where(last < 0, first, last)
    decay = form.memory ** np.maximum(period - panel.period[row], 1).astype(float)
    reference = next_reference(form.anchor, decay, form.references(panel)[row], panel.price[row])
    list_price = panel.list_price[row]
    return Opening(
        period, list_price, np.where(is_new, list_price, panel.price[row]), np.where(is_new, list_price, reference)
    )


def choices_of(panel: Panel, form: Form, opening: Opening, policy: Policy, seed: int | None) -> Choices:
    """With a seed, the policy's own prices make its later states. Without, it meets the logged ones."""
    ids, calendar, count = panel.catalogue[["product_id", "store_id", "category"]], panel.calendar, panel.n_series
    list_price, price, reference = opening.list_price.copy(), opening.price, opening.reference
    uniforms: Floats = np.zeros(count)
    held, prices = np.full(count, LONG_AGO), panel.price.copy()
    periods = np.arange(opening.period, panel.period[panel.randomised][-1] + 1)
    starts = panel.period.searchsorted(np.arange(periods[0], periods[-1] + 2)).tolist()
    multipliers: list[Floats] = []
    probabilities: list[Floats] = []
    for step, (date, weekday) in enumerate(
        zip(calendar.date_of(periods), calendar.weekday_of(periods).tolist(), strict=True)
    ):
        rows = np.arange(starts[step], starts[step + 1])
        drawn = rows[panel.randomised[rows]]
        list_price[panel.series[rows]] = panel.list_price[rows]
        choice = policy.choose(
            State(step, step * calendar.period_days, date, weekday, ids, list_price, reference, price, held)
        )
        if seed is not None:
            if len(choice.multipliers) > 1:
                uniforms = uniforms_of(seed, step, count) if choice.redraw or not step else uniforms
                # A held draw is both today's price and the cause of today's reference, so it is not averaged over.
                choice = Choice.certain(choice.draw(uniforms))
            prices[drawn] = (choice.multipliers[0] * list_price)[panel.series[drawn]]
        for found, part in ((multipliers, choice.multipliers), (probabilities, choice.probabilities)):
            found.append(np.broadcast_to(part, (len(choice.multipliers), count))[:, panel.series[drawn]])
        charged = price.copy()
        charged[panel.series[rows]] = prices[rows]
        held = held * is_same_price(charged, price) + 1
        reference, price = next_reference(form.anchor, form.memory, reference, charged), charged
    return Choices(_joined(multipliers, 1.0), _joined(probabilities, 0.0), prices)


def _joined(parts: list[Floats], padding: float) -> Floats:
    """A policy may offer more rungs in one period than in another."""
    rungs = max(map(len, parts))
    return np.hstack(
        [
            part if len(part) == rungs else np.pad(part, [(0, rungs - len(part)), (0, 0)], constant_values=padding)
            for part in parts
        ]
    )
