"""How often pp.what_if covers the true change in margin, in shops that the model does not describe."""

import warnings

import numpy as np

import pricing_pipeline as pp
from benchmarks.kinds import cases
from benchmarks.real_shops import HORIZON, RealShop
from benchmarks.shops import arguments, measure_all


def measure(seed, kind):
    shop, random = RealShop(kind, seed), np.random.default_rng(seed)
    fit, ids = pp.fit_demand(shop.logs, shop.products), shop.products.product_id
    today = fit.series.set_index("product_id").today_price[ids].to_numpy() / shop.list_price
    together = np.arange(len(ids)) // kind.category_size == random.integers(len(ids) // kind.category_size)
    changes = {
        "everything up 5%": (0.05, ids, None),
        "a category down 10%": (-0.1, ids[together], None),
        "one product up 10%": (0.1, ids.sample(1, random_state=random), None),
        "a fortnight at 15% off": (-0.15, ids.sample(len(ids) // 4, random_state=random), 14),
    }
    rows = []
    for name, (share, products, days) in changes.items():
        path = today * (1 + share * ids.isin(products).to_numpy() * (np.arange(HORIZON)[:, None] < (days or HORIZON)))
        truth = (shop.future_margin(path) - shop.future_margin(today)).sum()
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            found = pp.what_if(fit, pp.PriceChange(share, list(products), days=days), HORIZON).iloc[-1]
        rows.append({"change": name, "covered": found.ci_low <= truth <= found.ci_high})
    return rows


if __name__ == "__main__":
    options = arguments(__doc__, 10, kinds={"nargs": "*", "help": "by name"}, seed={"type": int, "default": 0})
    results = measure_all(measure, cases(options.shops, options.kinds, options.seed), options.workers)
    print(results.pivot_table("covered", "kind", "change", margins=True, sort=False).round(2).to_string())
