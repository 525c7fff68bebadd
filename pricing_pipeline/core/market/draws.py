"""The draws in a log: which randomised rows share one, and which prices it could have given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_any, group_codes, group_count, group_first
from pricing_pipeline.core.market.ladder import charges, rungs_among, shelf_price, within_limits
from pricing_pipeline.core.market.panel import Panel

_AGREEMENT = 0.95  # of rows that must share a price for their series to count as drawn together
_PAUSE_DAYS = 7  # with no randomised row, after which another experiment begins
_ROUNDED = 0.06  # how far rounded probabilities may sum beyond 1
_MOVED = 0.009  # more than a probability differs by rounding
_FEW = 0.2  # of the series


def draws_of(panel: Panel, rows: Ints) -> Ints:
    """Number the draws behind the given randomised rows, from `assignment_id` where it is logged."""
    if not len(rows):
        return rows
    multiplier, list_price = panel.drawn_multiplier[rows], panel.list_price[rows]
    named = panel.assignment[rows] >= 0
    label = group_codes(panel.assignment[rows[named]])
    # A label such as "week 3" covers several prices, so it names a batch and not a draw.
    is_batch = group_any(label, ~_matches_first(label, multiplier[named], list_price[named]))
    if panel.is_shared is not None:
        is_batch &= ~group_any(label, panel.is_shared[panel.assignment[rows[named]]])
    if named.all() and not is_batch.any():
        return label
    unit, draw = _drawn_together(panel, rows), np.zeros(len(rows), np.intp)
    draw[named] = group_codes(label, np.where(is_batch[label], unit[named], 0))
    if not named.all():
        draw[~named] = _from_holds(unit[~named], panel, rows[~named])
    return group_codes(draw, named.astype(np.intp))


def _matches_first(group: Ints, multiplier: Floats, list_price: Floats) -> Bools:
    first = group_first(group)[group]
    return charges(multiplier, multiplier[first], np.minimum(list_price, list_price[first]) / 2)


def _drawn_together(panel: Panel, rows: Ints) -> Ints:
    """The widest of shop, store, category, product and series within which a period has one multiplier."""
    series, multiplier, list_price = panel.series[rows], panel.drawn_multiplier[rows], panel.list_price[rows]
    store = pd.factorize(panel.catalogue["store_id"], use_na_sentinel=False)[0]
    product = panel.product_of_series[series]
    in_category = panel.category_of_product[product], panel.group_of_series[series]
    for unit in (np.zeros_like(series), store[series], *in_category, product):
        cell = group_codes(unit, panel.period[rows])
        followers = len(rows) - group_count(cell)
        if followers and np.sum(~_matches_first(cell, multiplier, list_price)) <= (1 - _AGREEMENT) * followers:
            return unit
    return series


def _from_holds(unit: Ints, panel: Panel, rows: Ints) -> Ints:
    """Spells at one price, cut into holds: a price drawn twice running is two draws."""
    order = np.argsort(unit, kind="stable")
    unit, rows = unit[order], rows[order]
    period, multiplier, list_price = panel.period[rows], panel.drawn_multiplier[rows], panel.list_price[rows]
    same_price = charges(multiplier[1:], multiplier[:-1], np.minimum(list_price[1:], list_price[:-1]) / 2)
    begins = np.r_[True, (unit[1:] != unit[:-1]) | ~same_price]
    spell = np.cumsum(begins) - 1
    start, end, owner = period[begins], period[np.r_[begins[1:], True]], unit[begins]
    hold = _hold_lengths(owner, start, panel.n_periods)
    pieces = np.maximum(np.round((end - start + 1) / hold), 1).astype(np.intp)
    piece = np.minimum((period - start[spell]) // hold[spell], pieces[spell] - 1)
    draw = np.empty_like(spell)
    draw[order] = group_codes(spell, piece)
    return draw


def _hold_lengths(owner: Ints, start: Ints, never: int) -> Ints:
    """Per spell: the most common time between changes, or its owner's shortest if that is longer."""
    lasted = np.diff(start)
    ended = (owner[1:] == owner[:-1]) & (lasted > 0)
    if not ended.any():
        return np.full(len(start), never)
    shortest = np.full(group_count(owner), never)
    np.minimum.at(shortest, owner[:-1][ended], lasted[ended])
    usual = np.bincount(lasted[ended]).argmax()
    # Twice the usual hold is what repeated draws look like, so only other lengths are an owner's own.
    own = (shortest > usual) & ((shortest % usual != 0) | (usual == 1))
    return np.where(own, shortest, usual)[owner]


@dataclass(frozen=True)
class Support:
    panel: Panel
    rows: Ints  # randomised, and in order

    def could_draw(self, multipliers: Floats) -> Bools:
        """For (rungs, rows) multipliers: by the recorded probabilities, where there are some.

        Otherwise a price that any product drew in the same experiment was open to every product, within its limits.
        But a series that plainly had fewer prices than the experiment is known to have had only those that it,
        or others with the same probabilities and no room for more, drew.
        """
        panel, rows = self.panel, self.rows
        list_price, series = panel.list_price[rows], panel.series[rows]
        limits = [panel.catalogue[name].to_numpy(float)[series] for name in ("min_price", "max_price")]
        inferred = self._was_drawn(multipliers, *self._peers)
        # Limits that an experiment's own draws broke were set after it, and say nothing of what it could draw.
        is_within = within_limits(shelf_price(list_price, panel.drawn_multiplier[rows]), *limits)
        are_newer = group_any(self._experiment, ~is_within)[self._experiment]
        inferred &= within_limits(shelf_price(list_price, multipliers), *limits) | are_newer
        recorded = panel.recorded.chance_of(rows, multipliers, list_price)
        is_logged = charges(panel.drawn_multiplier[rows], multipliers, list_price)
        return np.where(np.isnan(recorded), inferred, recorded > 0) | is_logged

    def cannot_show(self, multipliers: Floats) -> Bools:
        """Probabilities that move, as a bandit's do, say nothing of the prices that a series never drew."""
        panel, rows = self.panel, self.rows
        if not self._has_moving_probabilities:
            return np.zeros(multipliers.shape, bool)
        is_unrecorded = np.isnan(panel.recorded.chance_of(rows, multipliers, panel.list_price[rows]))
        return is_unrecorded & ~self._was_drawn(multipliers, *self._with_draws(self._owner))

    @cached_property
    def _has_moving_probabilities(self) -> bool:
        panel, rows = self.panel, self.rows
        chances = pd.Series(panel.probability[rows]).groupby([self._owner, rungs_among(panel.drawn_multiplier[rows])])
        return bool((chances.max() - chances.min() > _MOVED).groupby(level=0).any().mean() >= _FEW)

    @cached_property
    def _experiment(self) -> Ints:
        pauses = np.diff(self.panel.period[self.rows]) - 1 >= self.panel.calendar.periods_in(_PAUSE_DAYS)
        return np.r_[0, np.cumsum(pauses)]

    @cached_property
    def _owner(self) -> Ints:
        """Each row's series, apart in each experiment."""
        return group_codes(self._experiment, self.panel.series[self.rows])

    def _was_drawn(self, multipliers: Floats, member: Ints, seen: pd.DataFrame) -> Bools:
        codes, wanted = pd.factorize(multipliers.ravel().round(3))
        matches = charges(seen["multiplier"].to_numpy(), wanted[:, None], seen["list_price"].to_numpy())
        drawn = np.logical_or.reduceat(matches, seen["peers"].searchsorted(np.arange(group_count(member))), axis=1)
        return drawn[codes.reshape(multipliers.shape), member]

    @cached_property
    def _peers(self) -> tuple[Ints, pd.DataFrame]:
        """Each row's set of rows whose draws speak for it, and the multipliers that each set drew."""
        panel, rows = self.panel, self.rows
        owner, multiplier = self._owner, panel.drawn_multiplier[rows]
        member, probability = self._experiment, panel.probability[rows]
        # Series that had fewer prices may still have had the same ones as others with their probabilities.
        least = pd.factorize(pd.Series(probability).groupby(owner).min().round(3))[0][owner]
        for narrower in (least, owner):
            is_apart = _had_fewer_prices(member, owner, multiplier, probability)[owner]
            if not is_apart.any():
                break
            member = group_codes(member, np.where(is_apart, narrower + 1, 0))
        return self._with_draws(member)

    def _with_draws(self, member: Ints) -> tuple[Ints, pd.DataFrame]:
        multiplier, list_price = self.panel.drawn_multiplier[self.rows], self.panel.list_price[self.rows]
        seen = pd.DataFrame({"peers": member, "multiplier": multiplier.round(4), "list_price": list_price})
        # The dearest product's price is the least blurred by rounding.
        return member, seen.groupby(["peers", "multiplier"], as_index=False).max()


def _had_fewer_prices(peers: Ints, owner: Ints, multiplier: Floats, probability: Floats) -> Bools:
    """Per series and experiment: whether its probabilities leave no room for the prices that only its peers drew.

    Each of those would need at least the lowest probability logged for it. Probabilities that move, as a bandit's
    do, cannot show this.
    """
    rung = rungs_among(multiplier)
    draws = pd.DataFrame({"peers": peers, "owner": owner, "rung": rung, "chance": probability})
    seen = draws.groupby(["peers", "owner", "rung"], as_index=False)["chance"].agg(["min", "max"])
    seen["least"] = seen.groupby(["peers", "rung"])["min"].transform("min")
    needed = seen.drop_duplicates(["peers", "rung"]).groupby("peers")["least"].sum()
    own = seen.assign(moves=seen["max"] - seen["min"] > _MOVED).groupby("owner")
    own = own.agg(peers=("peers", "first"), taken=("min", "sum"), least=("least", "sum"), moves=("moves", "any"))
    unseen = needed[own["peers"]].to_numpy() - own["least"]
    is_fixed = ~own["moves"] & (own["moves"].mean() < _FEW) & (own["taken"] <= 1 + _ROUNDED)
    return (is_fixed & (unseen > 1e-9) & (own["taken"] + unseen > 1 + _ROUNDED)).to_numpy()
