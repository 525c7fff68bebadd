"""The fit against a dense statsmodels GLM, and against published figures."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import pricing_pipeline as pp
from pricing_pipeline.core.demand.covariance import clustered_square
from pricing_pipeline.demo import Recipe, generate_shop

PLAIN = {"pooled": True, "time_effects": False}


@pytest.fixture(scope="module")
def ragged():
    """An experiment with gaps, a control and shuffled rows."""
    shop = generate_shop(3, Recipe(products=8, history_days=0, experiment_days=56))
    logs = shop.logs.sample(frac=0.85, random_state=0)
    return logs.assign(rain=np.random.default_rng(0).normal(size=len(logs))), shop.products


def references(logs, products, anchor, memory):
    """Day by day and product by product, with the last price staying through a gap."""
    found = {}
    for product, rows in logs.groupby("product_id"):
        reference, prices = products.set_index("product_id").list_price[product], rows.set_index("date").price
        for day, price in prices.sort_index().asfreq("D").ffill().items():
            found[product, day] = reference
            reference = memory * reference + (1 - memory) * price
            reference = min(reference, price) if anchor == "lowest" else reference
    return np.array([found[key] for key in zip(logs.product_id, logs.date, strict=True)])


def dense_glm(logs, products, anchor, family, time_effects=False):
    gap = np.log(logs.price / references(logs, products, anchor, 0.85))
    columns = {"long_run": np.log(logs.price), "rain": logs.rain}
    columns |= {} if time_effects else {"weekend": logs.date.dt.day_of_week >= 5}
    columns |= {} if anchor == "none" else {"short_run": gap}
    columns |= {"loss_extra": gap.clip(lower=0)} if anchor == "loss_averse" else {}
    dummies = [pd.get_dummies(logs.product_id), *[pd.get_dummies(logs.date, drop_first=True)] * time_effects]
    design = pd.concat([pd.DataFrame(columns), *dummies], axis=1).astype(float)
    if family == "binomial":
        return sm.GLM(np.c_[logs.units, logs.sessions - logs.units], design, sm.families.Binomial()), list(columns)
    return sm.GLM(logs.units, design, sm.families.Poisson(), exposure=logs.get("sessions")), list(columns)


@pytest.mark.parametrize("time_effects", [False, True])
@pytest.mark.parametrize("family", ["binomial", "poisson", "poisson with traffic"])
@pytest.mark.parametrize("anchor", ["none", "average", "loss_averse", "lowest"])
def test_estimates_equal_a_dense_glm(ragged, anchor, family, time_effects):
    logs, products = ragged
    logs = {"poisson": logs.drop(columns="sessions"), "poisson with traffic": logs.assign(units=4 * logs.units)}.get(
        family, logs
    )
    fit = pp.fit_demand(
        logs, products, controls=["rain"], anchor=anchor, memory=0.85, pooled=True, time_effects=time_effects
    )
    model, terms = dense_glm(logs, products, anchor, family, time_effects)
    assert fit.model.family == family.split()[0]
    expected = model.fit(tol=1e-12).params[terms].astype(float)
    np.testing.assert_allclose(fit.summary().set_index("term").estimate[terms], expected, rtol=0, atol=1e-6)


def test_errors_are_at_least_those_clustered_by_week_in_statsmodels(ragged):
    logs, products = ragged
    week = ((logs.date - logs.date.min()).dt.days // 7).to_numpy()
    model, terms = dense_glm(logs, products, "average", "binomial")
    outside = model.fit(cov_type="cluster", cov_kwds={"groups": week, "use_correction": False}, tol=1e-12)
    by_week = outside.cov_params().loc[terms, terms] * 8 / 7

    bread = np.linalg.inv(-model.hessian(outside.params))
    ours = bread @ clustered_square(model.score_obs(outside.params).T, week) @ bread
    np.testing.assert_allclose(ours[: len(terms), : len(terms)], by_week, rtol=1e-6)

    fit = pp.fit_demand(logs, products, controls=["rain"], anchor="average", memory=0.85, **PLAIN)
    ratio = fit.summary().set_index("term").std_error[terms] / np.sqrt(np.diag(by_week))
    assert ratio.between(1 - 1e-6, 2).all()


@pytest.mark.parametrize(
    ("controls", "time_effects", "slope", "error_by_week"),
    [
        ([], False, -3.5967, 0.1794),
        (["deal", "feat"], False, -2.7986, 0.1575),
        (["deal", "feat"], True, -3.2712, 0.1758),
    ],
)
def test_orange_juice_matches_pyfixest(orange_juice, controls, time_effects, slope, error_by_week):
    fit = pp.fit_demand(orange_juice, None, controls=controls, anchor="none", pooled=True, time_effects=time_effects)
    assert fit.long_run.estimate == pytest.approx(slope, abs=1e-4)
    assert fit.long_run.std_error == pytest.approx(error_by_week, rel=0.03)  # we also cluster by series
    assert fit.long_run.evidence == "observational"


def test_online_retail_matches_pyfixest(real_data):
    names = {
        "Date": "date",
        "Country": "store_id",
        "StockCode": "product_id",
        "Quantity": "units",
        "UnitPrice": "price",
    }
    logs = pd.read_parquet(real_data / "online_retail_daily.parquet").rename(columns=names)
    assert pp.fit_demand(logs, None, anchor="none", **PLAIN).long_run.estimate == pytest.approx(-2.8436, abs=1e-4)
