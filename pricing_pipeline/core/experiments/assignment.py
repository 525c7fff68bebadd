"""Draw one hold period's prices: work out the probabilities, then draw from exactly those."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats
from pricing_pipeline.core.contracts.inputs import SHARED_DRAW
from pricing_pipeline.core.demand.baseline import ON_SALE_DAYS
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.core.experiments.learning import evidence_for, learn
from pricing_pipeline.core.experiments.options import DrawOptions, Strategy
from pricing_pipeline.core.experiments.planning import assumed_fit
from pricing_pipeline.core.experiments.strategies import Arms, bounded, wanted_by
from pricing_pipeline.core.experiments.units import Draw, taking_part, unit_names
from pricing_pipeline.core.market.equation import net_price
from pricing_pipeline.core.market.ladder import probabilities_text, shelf_price
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.policies.protocol import Choice
from pricing_pipeline.core.policies.rules import Menu, Rules
from pricing_pipeline.core.studies.scope import conflict_of


def assign_prices(
    panel: Panel,
    date: np.datetime64,
    options: DrawOptions,
    model: ModelOptions,
    rules: Rules,
    last_price: Floats | None = None,
    batch: int | None = None,
    own_units: pd.Series | None = None,
    is_cut: bool = False,
) -> pd.DataFrame:
    """A row per series that takes part. `last_price`, where not NaN, is a decision later than the logs.

    Each `batch` of one decision has its own random numbers and ids. `own_units` has each series' value in a unit of
    the user's own, and `is_cut` says that some unit has series in other batches.
    """
    if rules.min_hold_days > options.hold_days or options.hold_days % panel.calendar.period_days:
        raise InputError("hold_days must be at least min_hold_days, and whole weeks for weekly logs.")
    everything = assumed_fit(panel)
    shop = everything.shop_of(everything.series.index, "margin")
    shop = shop if last_price is None else replace(shop, price=np.where(np.isnan(last_price), shop.price, last_price))
    menu = Menu.of(shop, np.array(options.ladder, float), rules)
    rules.require_known(shop.ids["product_id"])
    is_on_sale = panel.period[panel.last_row] >= panel.n_periods - panel.calendar.periods_in(ON_SALE_DAYS)
    takes_part = taking_part(shop.ids, is_on_sale, options)
    if not takes_part.any():
        if batch:
            return pd.DataFrame()
        raise InputError("No series on sale is in all of the lists under [experiment]. Loosen one.")
    takes_part &= ~menu.is_excluded | shop.ids["product_id"].isin(rules.exclude).to_numpy()  # no price covers its cost
    if not takes_part.any():
        raise InputError("No price of the ladder covers any product's cost. Check the costs, or set below_cost = true.")
    is_open = distinct_rungs(menu, menu.open_after(shop.price))
    if (is_stuck := takes_part & ~is_open.any(axis=0)).any():
        raise InputError(conflict_of(shop, menu, np.array(options.ladder), int(is_stuck.argmax())))
    is_open[:, ~takes_part] = np.arange(len(is_open))[:, None] == 0
    if rules.max_step is not None and is_open.sum(axis=0).max() == 1:
        raise InputError("max_step leaves no series a second rung to draw. Make it at least the gap between rungs.")

    # The date is part of the seed, so that one seed does not repeat its draws week after week.
    random = np.random.default_rng([options.seed, date.astype(int) + 10**6, *([batch] if batch else [])])
    prefix = f"{date}-{batch}" if batch else date
    if is_cut:
        if options.strategy not in (None, "split"):
            raise InputError('segment_by cuts across the units that share a draw, which needs strategy = "split".')
        options = replace(options, strategy="split")
    evidence = evidence_for(panel, options, date)
    fit = learn(evidence, model) if options.strategy in (None, "model_thompson") else None
    chances, strategy = probabilities(evidence, fit, menu, is_open, options, random)
    rung = Choice(menu.multipliers, chances).rung(random.random(len(shop.ids)))
    ids = shop.ids.assign(**{options.own_column: own_units} if options.own_column else {})[takes_part]
    alone = Draw(chances[:, takes_part], rung[takes_part], pd.Series(None, ids.index, "str"))
    draw, menu = _with_units(alone, ids, is_open[:, takes_part], options, date, is_cut), menu.only(takes_part)
    own_ids = [f"{prefix}-{number + 1}" for number in np.flatnonzero(takes_part)]
    return ids[["product_id", "store_id"]].assign(
        date=date.astype("datetime64[ns]"),
        until=(date + np.timedelta64(options.hold_days - 1, "D")).astype("datetime64[ns]"),
        multiplier=menu.at(draw.rung).round(6),
        price=shelf_price(menu.list_price, menu.at(draw.rung)),
        assignment_prob=draw.chances[draw.rung, np.arange(len(ids))].clip(max=1),
        assignment_id=(f"{date}{SHARED_DRAW}" + draw.name).fillna(pd.Series(own_ids, ids.index)),
        assignment_probs=list(map(probabilities_text, menu.multipliers.T.tolist(), draw.chances.T.tolist())),
        strategy=strategy[takes_part],
        seed=options.seed,
    )


def _with_units(
    alone: Draw, ids: pd.DataFrame, is_open: Bools, options: DrawOptions, date: np.datetime64, is_cut: bool
) -> Draw:
    key, draw = f"{options.seed} {date}", alone
    if options.unit != "series":
        draw = Draw.shared(unit_names(ids, options.unit), alone.chances, is_open, options, key, is_cut=is_cut)
    if options.category_share and options.can_split_categories:
        names = ids["category"].fillna("")
        if options.unit == "series":
            names += (" in " + ids["store_id"]).fillna("")
        wider = Draw.shared(names, alone.chances, is_open, options, f"{key} category", is_cut=is_cut)
        draw = draw.mixed_with(wider, options.category_share * ids["category"].notna().to_numpy(), key)
    return draw


def probabilities(
    panel: Panel, fit: DemandFit | None, menu: Menu, is_open: Bools, options: DrawOptions, random: np.random.Generator
) -> tuple[Floats, np.ndarray]:
    """(rungs, series), and the strategy behind each series'. One with no cost, or nothing to go by, gets the split."""
    tax_rate, unit_cost = panel.catalogue[["tax_rate", "unit_cost"]].to_numpy(float).T
    margins = net_price(menu.multipliers * menu.list_price, tax_rate) - unit_cost
    has_cost = ~np.isnan(margins[0])
    if options.strategy not in (None, "split") and not has_cost.any():
        raise InputError(
            f"{options.strategy} needs unit_cost to tell which price earns most. Without costs, use the split."
        )
    strategy: Strategy = options.strategy or "model_thompson"
    learned: DemandFit | Arms | None = fit if strategy == "model_thompson" else None
    if strategy not in ("split", "model_thompson") and (panel.randomised & panel.trusted).any():
        learned = Arms.of(panel, menu.multipliers, np.nan_to_num(margins))
    wanted, split = (wanted_by(options, each, menu, is_open, random) for each in (learned, None))
    chances = bounded(
        np.where(has_cost, wanted, split), is_open, options.floor, options.ceiling, panel.catalogue["product_id"]
    )
    return chances, np.where(has_cost & (learned is not None), strategy, "split")


def distinct_rungs(menu: Menu, is_open: Bools) -> Bools:
    """Rungs that come to the same price are one arm."""
    price = shelf_price(menu.list_price, menu.multipliers)
    repeats = [((price[:rung] == price[rung]) & is_open[:rung]).any(axis=0) for rung in range(len(price))]
    return is_open & ~np.array(repeats)
