"""The peers' calls. Each runs in its peer's environment, and is handed its terms ready made."""

import numpy as np
import pandas as pd


def glum(folder):
    from glum import GeneralizedLinearRegressor

    rows = pd.read_parquet(f"{folder}/terms.parquet").query("sessions > 0")
    design = rows[["long_run", "short_run", "weekend", "product_id"]].astype({"product_id": "category"})

    def fit():
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, fit_intercept=False)
        return float(model.fit(design, rows.units / rows.sessions, sample_weight=rows.sessions).coef_[0])

    return fit


def pyfixest(path):
    from pyfixest import fepois

    rows = pd.read_parquet(path)
    rows = pd.DataFrame(
        {
            "log_price": np.log(rows.price),
            "series": rows.groupby(["product_id", "store_id"]).ngroup(),
            "week": pd.factorize(rows.date)[0],
            **rows[["units", "deal", "feat"]],
        }
    )
    formula = "units ~ log_price + deal + feat | series + week"
    return lambda: float(fepois(formula, rows, vcov={"CRV1": "week"}).coef()["log_price"])


def obp(path):
    from obp.ope import InverseProbabilityWeighting, SelfNormalizedInverseProbabilityWeighting

    log = np.load(path)
    given = {
        "reward": log["reward"],
        "action": log["action"],
        "pscore": log["logged"],
        "action_dist": log["target"][..., None],
    }

    def estimate():
        for estimator in (InverseProbabilityWeighting(), SelfNormalizedInverseProbabilityWeighting()):
            value = estimator.estimate_policy_value(**given)
            estimator.estimate_interval(**given, n_bootstrap_samples=100, random_state=0)
        return float(value)

    return estimate
