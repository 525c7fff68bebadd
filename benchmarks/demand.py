"""How well fit_demand recovers the anchor, the memory and the slopes."""

import numpy as np

import pricing_pipeline as pp
from benchmarks.shops import KIND, arguments, measure_all, shops
from pricing_pipeline.demo import generate_shop


def measure(seed, recipe):
    shop = generate_shop(seed, recipe)
    fit = pp.fit_demand(shop.logs, shop.products)
    pooled = pp.fit_demand(shop.logs, shop.products, pooled=True)
    terms, truth, slopes = fit.summary().set_index("term"), shop.answer_key.long_run, fit.by_product()
    has_memory = recipe.anchor != "none"
    memory = terms.select_dtypes("number").reindex(["memory"]).fillna(0).iloc[0]
    return [
        {
            "right_anchor": fit.anchor == recipe.anchor,
            "memory_error": abs(memory.estimate - recipe.memory) if has_memory else np.nan,
            "memory_covered": float(memory.ci_low <= recipe.memory <= memory.ci_high) if has_memory else np.nan,
            "covered": fit.long_run.ci_low <= truth.mean() <= fit.long_run.ci_high,
            "half_width": fit.long_run.ci_high - fit.long_run.estimate,
            "bias": fit.long_run.estimate - truth.mean(),
            "product_error": np.sqrt(np.mean((slopes.long_run - truth) ** 2)),
            "pooled_error": np.sqrt(np.mean((pooled.long_run.estimate - truth) ** 2)),
            "product_covered": np.mean(abs(slopes.long_run - truth) < 2 * slopes.long_run_std_error),
        }
    ]


def summarise(results):
    by_kind = results.groupby(KIND, sort=False).mean()
    by_kind.loc[("all", "", ""), :] = results.drop(columns=KIND).mean()
    return by_kind.assign(error_ratio=by_kind.product_error / by_kind.pop("pooled_error"))


if __name__ == "__main__":
    options = arguments(__doc__, 60)
    print(summarise(measure_all(measure, shops(options.shops), options.workers)))
    print("\nVery different products, where only the long-run slope varies.")
    different = [case for case in shops(options.shops // 2, short_run_spread=0.0) if case[0]["products"] == "different"]
    print(summarise(measure_all(measure, different, options.workers)))
