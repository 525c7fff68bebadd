"""The shrunken slopes and the cross term, beside statsmodels' mixed model and, if it is installed, pyfixest."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import pricing_pipeline as pp
from benchmarks.real_shops import Kind, RealShop
from benchmarks.shops import arguments

# Log demand is linear in the product's price and in the plain mean of its category's, as both peers assume.
KIND = Kind(slope=-1.5, slope_spread=0.7, together=-1.2, sales=30, shocks=0.03)


def weekly(shop):
    drawn = slice(shop.first_drawn, None)
    own = np.log(shop.path[drawn][::7])
    units = shop.logs.units.to_numpy().reshape(-1, 7, own.shape[1]).sum(axis=1)[shop.kind.list_weeks :]
    week, product = np.indices(own.shape).reshape(2, -1)
    table = pd.DataFrame({"week": week, "product": product, "units": units.ravel(), "own": own.ravel()})
    return table.assign(category=table.groupby(["week", shop.category[product]]).own.transform("mean"))


def beside_statsmodels(shop):
    fit, table = pp.fit_demand(shop.logs, shop.products), weekly(shop)
    model = smf.mixedlm("np.log(units) ~ C(product) + own + category", table, re_formula="0 + own", groups="product")
    theirs = model.fit()
    their_slopes = theirs.params["own"] + np.array([each["own"] for each in theirs.random_effects.values()])
    slopes, cross = fit.by_product().long_run, fit.summary().set_index("term").loc["cross"]
    return {
        "slope_correlation": np.corrcoef(slopes, their_slopes)[0, 1],
        "gap_in_slopes": np.std(slopes - their_slopes),
        "slope_error": np.std(slopes - shop.slope),
        "their_slope_error": np.std(their_slopes - shop.slope),
        "cross": cross.estimate,
        "their_cross": theirs.params["category"],
        "cross_std_error": cross.std_error,
        "their_cross_std_error": theirs.bse["category"],
    }


def beside_pyfixest(shop):
    import pyfixest

    fit = pyfixest.fepois("units ~ i(product, own) + category | product", weekly(shop), vcov="hetero")
    return {"pyfixest_cross": fit.coef()["category"], "pyfixest_cross_std_error": fit.se()["category"]}


if __name__ == "__main__":
    shops = [RealShop(KIND, seed) for seed in range(arguments(__doc__, 20).shops)]
    results = pd.DataFrame(
        beside_statsmodels(shop) | (beside_pyfixest(shop) if find_spec("pyfixest") else {}) for shop in shops
    )
    gaps = results.filter(regex="_cross$").sub(results.cross, axis=0).abs().add_prefix("gap_to_")
    print(results.join(gaps).mean())
