"""Any valid log, however short, gives a report that says what is missing."""

from functools import partial
from html import unescape

import numpy as np
import pandas as pd
import pytest
from helpers import Loaded, build, query, write_project


def small_log(seed):
    random = np.random.default_rng(seed)
    pick = lambda *options: options[random.integers(len(options))]  # noqa: E731
    shape = pick(1, 2, 3, 7, 7, 14, 30), pick(1, 2, 2, 3, 6), pick(1, 1, 2)
    period, product, store = np.indices(shape).reshape(3, -1)
    hold, ladder = pick(1, 4, 7), pick([1.0], [0.9, 1.0], [0.85, 1.0, 1.15], [0.3, 1.0, 3.0])
    multiplier = random.choice(ladder, shape)[period // hold, product * pick(0, 1), store]
    list_price = pick(0.05, 10.0, 4000.0) * (1 + product)
    units = random.poisson(pick(0.05, 1, 6, 5000) * multiplier ** pick(-8, -2, 0, 3))
    logs = pd.DataFrame(
        {
            "date": pd.Timestamp("2026-01-05") + pd.to_timedelta(period * pick(1, 1, 7), "D"),
            "product_id": product,
            "store_id": store if shape[2] > 1 else None,
            "price": (multiplier * list_price).round(2),
            "units": units,
            "sessions": pick(None, units + random.poisson(pick(0.2, 30), len(units))),
            "assignment_prob": pick(None, 1 / len(ladder), np.where(period >= shape[0] // 2, 1 / len(ladder), np.nan)),
            "unit_cost": pick(None, 0.6 * list_price, 1.1 * list_price),
            "list_price": pick(None, list_price),
            "stock": pick(None, None, random.poisson(2, len(units))),
        }
    )
    logs = logs[(random.random(len(logs)) < pick(1, 1, 0.6)) | (logs.index == 0)].dropna(axis=1, how="all")
    return logs, pick("", "", "[plan]\nallow_observational = true", '[input]\nroll_up = "orders"')


@pytest.mark.parametrize("seed", [*range(3), *map(partial(pytest.param, marks=pytest.mark.slow), [*range(3, 30), 181])])
def test_a_small_log_gives_a_report(tmp_path, seed):
    logs, settings = small_log(seed)
    loaded = Loaded(write_project(tmp_path, {"logs.csv": logs}, settings))
    assert loaded.logs.units.sum() == logs.units.sum()
    build(tmp_path, "warehouse")
    verdict = query(tmp_path, "FROM verdict").fillna("").iloc[0]
    assert verdict.headline in unescape((tmp_path / "report.html").read_text())
    assert not {"nan", "inf"} & set(" ".join(verdict).replace("+", " ").split())
    if len(logs) < 20:
        assert verdict.tone != "plan"
        assert len(query(tmp_path, "FROM findings WHERE severity != 'info'"))
