"""Inputs for the timings, from a seed."""

import numpy as np
import pandas as pd

from benchmarks import textbook
from benchmarks.real_shops import RealShop
from pricing_pipeline.demo import Recipe, generate_shop

YEAR = {"history_days": 280, "experiment_days": 84}
FIRST, LAST, NEXT = "2025-01-06", "2026-01-04", "2026-01-05"  # of a year's logs, and the day after
ORANGE_JUICE = {
    "week_start": "date",
    "store": "store_id",
    "brand": "product_id",
    "cartons": "units",
    "shelf_price": "price",
}


def frames(folder, seed, **recipe):
    """A shop as Parquet files, with the terms that a peer needs to be handed."""
    folder.mkdir(parents=True)
    shop = generate_shop(seed, Recipe(**recipe))
    shop.logs.to_parquet(folder / "logs.parquet")
    shop.products.to_parquet(folder / "products.parquet")
    textbook.with_terms(shop.logs, shop.products)[0].to_parquet(folder / "terms.parquet")
    return folder


def project(folder, seed, departments=1, settings="", **recipe):
    """A project whose logs are one CSV file. Each department is a shop of its own."""
    (folder / "raw").mkdir(parents=True)
    (folder / "pricing.toml").write_text(settings)
    for number in range(departments):
        shop = generate_shop(seed + number, Recipe(**recipe))
        tables = {"logs": shop.logs, "products": shop.products}
        if departments > 1:
            tables["products"] = shop.products.assign(department=f"D{number:02d}")
        for name, table in tables.items():
            ids = table.filter(like="_id").radd(f"{number}-" if departments > 1 else "")
            table.assign(**ids).to_csv(folder / "raw" / f"{name}.csv", mode="a", header=not number, index=False)
    return folder


def real_project(folder, seed, kind):
    (folder / "raw").mkdir(parents=True)
    shop = RealShop(kind, seed)
    shop.logs.to_csv(folder / "raw" / "logs.csv", index=False)
    shop.products.to_csv(folder / "raw" / "products.csv", index=False)
    return folder


def store_weeks(path, seed, series=50_000, weeks=100):
    """Weekly Poisson sales, with an effect for each series and week, and prices that follow both."""
    random = np.random.default_rng(seed)
    member, week = np.tile(np.arange(series), weeks), np.arange(weeks).repeat(series)
    size, season = random.normal(2, 0.7, series)[member], random.normal(0, 0.2, weeks)[week]
    deal, feat = (random.random(len(week)) < share for share in (0.3, 0.1))
    price = np.round(np.exp(1 + 0.1 * size + 0.2 * season - 0.1 * deal + random.normal(0, 0.1, len(week))), 2)
    table = {
        "date": np.datetime64("2024-01-01") + 7 * week,
        "product_id": pd.Series(member // 100).astype("str"),
        "store_id": pd.Series(member % 100).astype("str"),
        "price": price,
        "units": random.poisson(np.exp(2 + size + season - 2 * np.log(price) + 0.2 * deal + 0.4 * feat)),
    }
    pd.DataFrame(table).assign(deal=deal * 1.0, feat=feat * 1.0).to_parquet(path)
    return path


def orange_juice(path, source):
    table = pd.read_csv(source, parse_dates=["week_start"], dtype={"store": "str", "brand": "str"})
    table.rename(columns=ORANGE_JUICE)[[*ORANGE_JUICE.values(), "deal", "feat"]].to_parquet(path)
    return path


def bandit_log(path, seed, rows, actions=7):
    random = np.random.default_rng(seed)
    logging = random.dirichlet(np.full(actions, 5.0))
    action = random.choice(actions, rows, p=logging)
    reward = random.binomial(1, 0.05 + 0.02 * action).astype(float)
    target = random.dirichlet(np.ones(actions), rows)
    np.savez(path, reward=reward, action=action, logged=logging[action], target=target)
    return path
