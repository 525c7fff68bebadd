"""Rows with no store that only sum those of the stores, and would count every sale twice."""

import pandas as pd

from pricing_pipeline.core.errors import InputError

FEWEST_TOTALS = 10  # fewer may match by chance
SHARE_OF_TOTALS = 0.9


def require_no_totals(logs: pd.DataFrame) -> None:
    is_blank = logs["store_id"].isna()
    if is_blank.all() or not is_blank.any():
        return
    units = logs.groupby(["date", "product_id", is_blank])["units"].sum().unstack().dropna()
    units = units[units.any(axis=1)].to_numpy()
    if len(units) >= FEWEST_TOTALS and (abs(units[:, 0] - units[:, 1]) < 1e-6).mean() > SHARE_OF_TOTALS:
        raise InputError("The rows with no store_id are totals of the stores, so each sale is in twice. Remove them.")
