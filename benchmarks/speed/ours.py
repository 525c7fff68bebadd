"""Our calls, and the textbook's. Each loads its input and returns the call to time."""

import numpy as np
import pandas as pd

import pricing_pipeline as pp
from benchmarks import textbook
from pricing_pipeline.core.market.ladder import STANDARD_LADDER
from pricing_pipeline.core.policies.q_learning import TEXTBOOK, train
from pricing_pipeline.core.policies.rules import Menu

FEATURES = {
    "fit_demand": lambda logs, products, fit: pp.fit_demand(logs, products),
    "check_logs": lambda logs, products, fit: pp.check_logs(logs, products),
    "evaluate": lambda logs, products, fit: pp.evaluate(logs, products, pp.Constant(1.1)),
    "simulate": lambda logs, products, fit: pp.simulate(fit, pp.Promotions()),
    "optimal_plan": lambda logs, products, fit: pp.optimal_plan(fit),
    "assign": lambda logs, products, fit: pp.assign(logs, products, fit.model.next_date),
    "what_if": lambda logs, products, fit: pp.what_if(fit, pp.Constant(1.05)),
    "rollout": lambda logs, products, fit: pp.rollout(logs, products, fit.model.next_date, alternate=True),
    "review_promotions": lambda logs, products, fit: pp.review_promotions(logs, products),
}


def feature(name, folder):
    logs, products = _frames(folder)
    fit = pp.fit_demand(logs, products)
    return lambda: FEATURES[name](logs, products, fit)


def reading_a_rollout(folder):
    """Four weeks of it, in which the last four repeat."""
    logs, products = _frames(folder)
    last = pd.Timestamp(logs.date.max())
    drawn = pp.rollout(logs, products, last + pd.Timedelta(days=1), alternate=True)
    again = logs[pd.to_datetime(logs.date) > last - pd.Timedelta(days=28)].filter(regex="^(?!assignment)")
    logs = pd.concat([logs, again.assign(date=again.date + pd.Timedelta(days=28))])
    return lambda: pp.read_rollout(logs, products, drawn)


def binomial(folder, form="given"):
    logs, products = _frames(folder)
    options = {"anchor": "average", "time_effects": False} if form == "given" else {}
    return lambda: _slope(pp.fit_demand(logs, products, pooled=True, memory=textbook.MEMORY, **options))


def statsmodels(folder):
    rows = pd.read_parquet(f"{folder}/terms.parquet")
    return lambda: float(textbook.dense_glm(rows)["long_run"])


def poisson(path):
    logs, options = pd.read_parquet(path), {"anchor": "none", "pooled": True, "time_effects": True}
    return lambda: _slope(pp.fit_demand(logs, None, controls=["deal", "feat"], **options))


def q_learning(folder):
    shop = pp.fit_demand(*_frames(folder), pooled=True, anchor="average", memory=textbook.MEMORY).shop
    return lambda: train(shop, Menu.of(shop, np.array(STANDARD_LADDER), pp.Rules()))


def q_learning_loop(folder):
    model = textbook.fit(*_frames(folder))
    return lambda: [textbook.q_learning(model, each.discount, each.episodes, each.periods) for each in TEXTBOOK]


def valuation(folder):
    fit = pp.fit_demand(*_frames(folder))
    return lambda: pp.simulate(fit, pp.Promotions())


def valuation_loop(folder):
    model = textbook.fit(*_frames(folder))
    return lambda: textbook.value(model, lambda day: 0.85 if day % 35 >= 28 else 1.0)


def _frames(folder):
    return [pd.read_parquet(f"{folder}/{name}.parquet") for name in ("logs", "products")]


def _slope(fit):
    return float(fit.long_run["estimate"])
