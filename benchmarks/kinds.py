"""What the plan earns and claims, and the value of holding a price, in shops that the model does not describe."""

import zlib

import numpy as np

import pricing_pipeline as pp
from benchmarks.real_shops import BLIND_KINDS, HORIZON, KINDS, RealShop
from benchmarks.shops import arguments, measure_all

HELD = (0.90, 1.10)


def cases(per_kind, names=None, first_seed=0):
    for name, kind in (KINDS | BLIND_KINDS).items():
        if not names or name in names:
            for repeat in range(first_seed, first_seed + per_kind):
                yield {"kind": name}, [zlib.crc32(name.encode()), repeat], kind


def measure(seed, kind):
    """A row for each held price. Gains are in percent of what list prices earn."""
    shop = RealShop(kind, seed)
    fit, at_list = pp.fit_demand(shop.logs, shop.products), shop.future_margin(1.0).sum()
    try:
        plan = pp.optimal_plan(fit, HORIZON).multiplier.to_numpy().reshape(HORIZON, -1)
    except pp.NotIdentifiedError:
        plan = np.ones((HORIZON, kind.products))
    claimed, forecast = (
        pp.simulate(fit, policy, HORIZON).margin.sum() for policy in (lambda state: plan[state.period], pp.Constant(1))
    )
    best, earned = (100 * (shop.future_margin(path).sum() / at_list - 1) for path in (shop.best_fixed(), plan))
    claimed = 100 * (claimed / forecast - 1)
    of_plan = {
        "best": best,
        "earns": earned,
        "claims": claimed,
        "regret": best - earned,
        "claim_error": abs(claimed - earned),
        "forecast_error": 100 * abs(forecast / at_list - 1),
    }
    table = pp.evaluate(shop.logs, shop.products, [pp.Constant(each) for each in HELD]).set_index("estimator")
    rows = []
    for multiplier, held, ips in zip(HELD, table.loc["sustained"].itertuples(), table.estimate["ips"], strict=True):
        truth = shop.held_value(multiplier)
        figures = {
            "error": 100 * abs(held.estimate / truth - 1),
            "bias": 100 * (held.estimate / truth - 1),
            "ips_error": 100 * abs(ips / truth - 1),
            "covered": held.ci_low <= truth <= held.ci_high,
            "half_width": 50 * (held.ci_high - held.ci_low) / truth,
            "ok": held.status == "ok",
        }
        rows.append(of_plan | figures)
    return rows


if __name__ == "__main__":
    options = arguments(__doc__, 20, kinds={"nargs": "*", "help": "by name"}, seed={"type": int, "default": 0})
    results = measure_all(measure, cases(options.shops, options.kinds, options.seed), options.workers)
    print(results.groupby("kind", sort=False).mean().round(2).to_string())
