"""What a decision may learn from: the rows that are known by its date, and the fit that they give."""

import datetime
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints
from pricing_pipeline.core.checks.identification import doubts_about
from pricing_pipeline.core.checks.proxy import pending_rows, with_proxy
from pricing_pipeline.core.checks.reward_rate import check_reward_rate
from pricing_pipeline.core.contracts.inputs import LOGS
from pricing_pipeline.core.demand.fit import fit_panel
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.experiments.options import DrawOptions
from pricing_pipeline.core.market.frames import build_panel
from pricing_pipeline.core.market.panel import Panel

_LEAST_RECENCY_WEIGHT = 0.01


def panel_for_drawing(
    logs: pd.DataFrame,
    products: pd.DataFrame,
    history: pd.DataFrame,
    date: np.datetime64,
    options: DrawOptions,
    controls: Sequence[str],
    accepted: Collection[datetime.date] = (),
) -> Panel:
    """The logs before the date, with a series for each new product, and no trust in rows that are in error."""
    logs, new = _with_new_products(logs[logs["date"] < date], products, date)
    panel = build_panel(logs, products, history, controls)
    is_real = ~panel.catalogue["product_id"].isin(new).to_numpy()[panel.series]
    matured = is_real & ~pending_rows(panel, options.reward_delay_days, date)
    _, in_error = check_reward_rate(panel.trusting(matured), np.array(options.ladder), accepted)
    return panel.trusting(is_real & ~in_error)


def evidence_for(panel: Panel, options: DrawOptions, date: np.datetime64) -> Panel:
    """The rows that a decision on this date may learn from, discounted by their age."""
    pending = pending_rows(panel, options.reward_delay_days, date)
    panel = with_proxy(panel.trusting(panel.trusted & ~pending), pending)
    recency_weight, is_recent = recency((panel.n_periods - 1 - panel.period) * panel.calendar.period_days, options)
    return replace(
        panel, trusted=panel.trusted & is_recent, recency_weight=recency_weight if options.discount < 1 else None
    )


def recency(age: Ints, options: DrawOptions) -> tuple[Floats, Bools]:
    """What sales so many days old count for, and whether they count at all."""
    weight = options.discount ** age.astype(float)
    return weight, (age < (options.window_days or np.inf)) & (weight > _LEAST_RECENCY_WEIGHT)


def learn(panel: Panel, model: ModelOptions) -> DemandFit | None:
    """None until the randomised rows alone give a sound fit: history is never trusted."""
    try:
        fit = fit_panel(panel.trusting(panel.trusted & panel.randomised), model)
    except NotIdentifiedError:
        return None
    return None if doubts_about(fit) else fit


def _with_new_products(
    logs: pd.DataFrame, products: pd.DataFrame, date: np.datetime64
) -> tuple[pd.DataFrame, pd.Series]:
    """The logs with a stand-in row for each listed product that has none, and those products."""
    new = products[~products["product_id"].isin(logs["product_id"].unique()) & products["list_price"].notna()]
    day = logs["date"].max() if len(logs) else pd.Timestamp(date - np.timedelta64(1, "D"))
    stand_ins = pd.DataFrame({"date": day, "product_id": new["product_id"], "price": new["list_price"], "units": 1.0})
    stand_ins = stand_ins.reindex(columns=logs.columns).astype(logs.dtypes)
    controls = logs.columns.difference(list(LOGS.columns))
    return pd.concat([logs, stand_ins.fillna(dict.fromkeys(controls, 0.0))], ignore_index=True), new["product_id"]
