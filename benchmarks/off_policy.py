"""Error and coverage of the estimators, against the true value of holding 0.90 and 1.10."""

import numpy as np

import pricing_pipeline as pp
from benchmarks.shops import KIND, arguments, measure_all, shops
from benchmarks.truth import held_value
from pricing_pipeline.demo import generate_shop

HELD = (0.90, 1.10)


def measure(seed, recipe):
    shop = generate_shop(seed, recipe)
    table = pp.evaluate(shop.logs, shop.products, [pp.Constant(multiplier) for multiplier in HELD])
    rows = []
    for multiplier, (_, estimates) in zip(HELD, table.groupby("policy", sort=False), strict=True):
        truth, by_name = held_value(shop, recipe, multiplier), estimates.set_index("estimator")
        error, sustained = 100 * (by_name.estimate / truth - 1), by_name.loc["sustained"]
        moment = held_value(shop, recipe, multiplier, one_step=True)
        gain = truth - sustained.logged_value
        rows.append(
            {
                **{f"{name}_error": error[name] for name in ("ips", "doubly_robust", "sustained")},
                "ips_covered": by_name.ci_low["ips"] <= moment <= by_name.ci_high["ips"],
                "doubly_robust_covered": by_name.ci_low["doubly_robust"] <= moment <= by_name.ci_high["doubly_robust"],
                "covered": sustained.ci_low <= truth <= sustained.ci_high,
                "gain_covered": sustained.difference_ci_low <= gain <= sustained.difference_ci_high,
                "half_width": 50 * (sustained.ci_high - sustained.ci_low) / truth,
            }
        )
    return rows


def summarise(results):
    """Errors are root mean square, in percent of the truth. One-step intervals are judged by the one-step truth."""
    errors = [name for name in results if name.endswith("_error")]
    squared = results.assign(**{name: results[name] ** 2 for name in errors})
    by_kind = squared.groupby(KIND, sort=False).mean()
    by_kind.loc[("all", "", ""), :] = squared.drop(columns=KIND).mean()
    by_kind[errors] = np.sqrt(by_kind[errors])
    return by_kind.assign(times_less_error=by_kind.ips_error / by_kind.sustained_error)


if __name__ == "__main__":
    options = arguments(__doc__, 60)
    table = summarise(measure_all(measure, shops(options.shops), options.workers))
    ratio = table.times_less_error.iloc[:-1]
    print(table, f"\nMedian kind: {ratio.median():.1f} times less error than IPS. Worst kind: {ratio.min():.1f}.")
    print("\nMemory that is none of our anchors: the mean price of the last two weeks.")
    print(summarise(measure_all(measure, shops(options.shops, anchors=["two_weeks"]), options.workers)))
    print("\nProbabilities that vary by product and week, as a bandit's do.")
    print(summarise(measure_all(measure, shops(options.shops // 4, uneven_draws=True), options.workers)).tail(1))
