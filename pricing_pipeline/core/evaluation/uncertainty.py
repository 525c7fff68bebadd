"""Shops drawn from what the fit leaves uncertain.

A draw moves the shared slopes and the memory, each product's own slopes, and each series' level.
A level was fitted with the slopes held, so it also moves against them: by minus the series' mean
of each term.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtri

from pricing_pipeline.core.arrays import Floats, group_sum
from pricing_pipeline.core.demand.result import SHARED_TERMS, DemandFit
from pricing_pipeline.core.market.equation import PRICE_TERMS
from pricing_pipeline.core.market.shop import Shop

DRAWS = 200
_LONGEST_MEMORY = 0.995


def draw_shops(fit: DemandFit, shop: Shop, weight: Floats | None = None, draws: int = DRAWS, seed: int = 0) -> Shop:
    """A shop whose parameters are (draws, series).

    `weight` is how many series each stands for, in a sample. Their own errors would mostly cancel,
    so each one's are scaled down to match.
    """
    random, series = np.random.default_rng(seed), fit.series.loc[shop.ids.index]
    product, names = pd.factorize(shop.ids["product_id"])
    chance = np.ones(len(series)) if weight is None else 1 / weight

    def normal(*shape: int) -> Floats:
        """In opposite pairs, so that few draws still centre on the fit."""
        half = random.standard_normal(((draws + 1) // 2, *shape))
        return np.concatenate([half, -half])[:draws]

    # Few clusters leave the covariance itself uncertain, which makes the shared errors Student's t.
    freedom = fit.model.degrees_of_freedom
    tails = np.sqrt(freedom / chdtri(freedom, random.uniform(1e-3, 1 - 1e-3, (draws, 1))))
    shared = dict(
        zip(SHARED_TERMS, (tails * (normal(4) @ _root(fit.covariance_of(SHARED_TERMS)).T)).T[..., None], strict=True)
    )
    own = (_root(fit.own_covariance_of(names)) @ normal(len(names), 2, 1))[..., 0]
    own *= np.sqrt(np.minimum(group_sum(product, chance), 1))[:, None]
    memory = np.clip(shop.memory + shared["memory"], 0, _LONGEST_MEMORY)
    moves = shared | {"memory": memory - shop.memory}
    moves["long_run"], moves["short_run"] = (moves[name] + own[:, product, i] for i, name in enumerate(PRICE_TERMS[:2]))

    level = shop.level - sum(moves[name] * series[f"mean_{name}"].to_numpy() for name in SHARED_TERMS)
    level += normal(len(series)) * np.sqrt(np.minimum(series["level_variance"].to_numpy(), 1) * chance)
    level += normal(1) * np.sqrt(fit.model.shared_level_variance)
    return replace(
        shop, memory=memory, level=level, slopes={name: shop.slopes[name] + moves[name] for name in PRICE_TERMS}
    )


def earned_by_draw(shops: Shop, paths: Floats, weight: Floats) -> Floats:
    """(draws,): the total along (periods, runs, series) paths, with prices held as they are."""
    runs = [shops.earned_along(paths[:, run : run + 1]) @ weight for run in range(min(paths.shape[1], 2))]
    return np.mean(runs, axis=0)


def _root(covariance: Floats) -> Floats:
    """Works where a term has no variance, as Cholesky's does not."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]
