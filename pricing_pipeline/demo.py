"""The demo shop: generated from a seed, and written as a project folder.

The demand equation is written out here on purpose, apart from the one that the models use, so
that recovering the answer key tests them instead of agreeing with itself.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.project import Project, replacing
from pricing_pipeline.settings.file import settings_template

LADDER = np.array([0.85, 0.90, 0.95, 1.00, 1.05, 1.10, 1.15])
_CATEGORIES = np.array(["garden", "kitchen", "lighting", "textiles"])
_KEY_HEADER = "product_id,intercept,long_run,short_run,loss_extra,memory,weekend,sessions\n"


@dataclass(frozen=True)
class Recipe:
    """The defaults are the demo shop."""

    products: int = 40
    history_days: int = 140
    experiment_days: int = 84
    hold_days: int = 7
    first_day: str = "2025-01-06"
    sessions: float = 80.0
    anchor: str = "average"  # or two_weeks, which is none of the model's: the mean of the last 14 prices
    memory: float = 0.9
    long_run: float = -1.6
    short_run: float = -2.5
    loss_extra: float = -2.0  # applies only with the loss_averse anchor
    slope_spread: float = 0.35
    short_run_spread: float | None = None  # None is the same as slope_spread
    weekend: float = 0.15
    marketing_push: float = 0.49
    weekly_product_shock: float = 0.0
    daily_sitewide_shock: float = 0.0
    probabilities: tuple[float, ...] = (0.10, 0.13, 0.17, 0.20, 0.17, 0.13, 0.10)
    uneven_draws: bool = False  # probabilities that differ by product and hold, as a bandit's do


@dataclass(frozen=True)
class SimulatedShop:
    logs: pd.DataFrame
    products: pd.DataFrame
    answer_key: pd.DataFrame
    shocks: Floats  # (days, products), on the score


def generate_shop(seed: int = 0, recipe: Recipe = Recipe()) -> SimulatedShop:
    random = np.random.default_rng(seed)
    products, key = _catalogue(random, recipe)
    list_price, count = products["list_price"].to_numpy(), recipe.products
    day = np.arange(recipe.history_days + recipe.experiment_days)
    dates = pd.date_range(recipe.first_day, periods=len(day), unit="us")
    in_experiment = (day >= recipe.history_days)[:, None]
    on_sale = ~in_experiment & (day // 7 % 5 == 3)[:, None]

    hold = np.maximum(day - recipe.history_days, 0) // recipe.hold_days
    chances = np.tile(recipe.probabilities, (hold[-1] + 1, count, 1))
    if recipe.uneven_draws:
        chances = 0.02 + 0.86 * random.dirichlet(np.ones(len(LADDER)), chances.shape[:2])
    rung = np.sum(random.random((*chances.shape[:2], 1)) >= chances.cumsum(axis=2)[..., :-1], axis=2)
    rung, chance = rung[hold], np.take_along_axis(chances, rung[..., None], axis=2)[hold, :, 0]
    price = np.round(list_price * np.where(in_experiment, LADDER[rung], np.where(on_sale, 0.85, 1.0)), 2)
    gap = np.log(price / references_of(price, list_price, recipe))
    shocks = random.normal(0, recipe.weekly_product_shock, (len(day) // 7 + 1, count))[day // 7]
    shocks += random.normal(0, recipe.daily_sitewide_shock, (len(day), 1))
    score = (
        key["intercept"].to_numpy()
        + key["long_run"].to_numpy() * np.log(price / list_price)
        + key["short_run"].to_numpy() * gap
        + key["loss_extra"].to_numpy() * np.maximum(gap, 0)
        + recipe.weekend * (dates.day_of_week >= 5)[:, None]
        + recipe.marketing_push * on_sale
        + shocks
    )
    sessions = random.poisson(key["sessions"].to_numpy(), price.shape)
    logs = pd.DataFrame(
        {
            "date": dates.repeat(count),
            "product_id": products["product_id"].array.take(np.tile(np.arange(count), len(day))),
            "price": price.ravel(),
            "sessions": sessions.ravel(),
            "units": random.binomial(sessions, expit(score)).ravel(),
            "assignment_prob": np.where(in_experiment, chance, np.nan).ravel(),
        }
    )
    draw = logs["product_id"] + "-" + pd.Series(hold + 1).astype("str").array.repeat(count)
    return SimulatedShop(logs.assign(assignment_id=draw.where(logs["assignment_prob"] < 1)), products, key, shocks)


def _catalogue(random: np.random.Generator, recipe: Recipe) -> tuple[pd.DataFrame, pd.DataFrame]:
    count = recipe.products

    def spread() -> Floats:
        """Evenly spaced normal quantiles, shuffled: every seed gives a shop of the same kind."""
        return random.permutation(ndtri((np.arange(count) + 0.5) / count))

    dearness, charm = spread(), spread()
    is_star = dearness > 1.25  # the few dear, high-converting products that make most of the margin
    charm[is_star] = 1.3
    if count > 2:
        charm -= charm.mean() + dearness * (charm @ dearness) / (dearness @ dearness)
    quality = 0.68 * dearness + 0.71 * charm  # dearer products are better
    list_price = np.round(41.0 * np.exp(0.81 * dearness), 2)
    ids = [f"P{number:0{len(str(count)) + 1}d}" for number in range(1, count + 1)]
    products = pd.DataFrame(
        {
            "product_id": ids,
            "list_price": list_price,
            "unit_cost": np.round(list_price * (0.58 + 0.03 * spread()), 2),
            "category": _CATEGORIES[np.arange(count) % len(_CATEGORIES)],
        }
    )
    short_run_spread = recipe.slope_spread if recipe.short_run_spread is None else recipe.short_run_spread
    key = pd.DataFrame(
        {
            "product_id": ids,
            "intercept": -1.68 + 1.05 * quality,
            "long_run": recipe.long_run + recipe.slope_spread * spread(),
            "short_run": (recipe.short_run + short_run_spread * spread()) * (recipe.anchor != "none"),
            "loss_extra": recipe.loss_extra * (recipe.anchor == "loss_averse"),
            "memory": recipe.memory,
            "weekend": recipe.weekend,
            "sessions": recipe.sessions * np.exp(0.15 * spread()),
        }
    )
    return products, key


def references_of(price: Floats, list_price: Floats, recipe: Recipe) -> Floats:
    reference = np.tile(list_price, (len(price), 1))
    for day in range(1, len(price)):
        reference[day] = recipe.memory * reference[day - 1] + (1 - recipe.memory) * price[day - 1]
        if recipe.anchor == "lowest":
            reference[day] = np.minimum(reference[day], price[day - 1])
        if recipe.anchor == "two_weeks":
            reference[day] = price[max(day - 14, 0) : day].mean(axis=0)
    return reference


def write_demo(project: Project, seed: int) -> bool:
    """False if the folder already has the demo, whose files are then left as the user has made them."""
    if read_answer_key(project) is not None:
        return False
    if any(path.is_file() and project.private not in path.parents for path in project.folder.rglob("[!.]*")):
        raise InputError(
            f"{project.folder} already holds other files, and the demo would mix with them. Name a new or "
            "empty folder: pricing demo DIR."
        )
    shop = generate_shop(seed)
    randomised = shop.logs["assignment_prob"].notna()
    project.raw.mkdir(parents=True, exist_ok=True)
    project.settings.write_text(settings_template(), encoding="utf-8")
    shop.products.to_csv(project.raw / "products.csv", index=False)
    shop.logs[~randomised].dropna(axis="columns").to_csv(project.raw / "history.csv", index=False)
    shop.logs[randomised].to_csv(project.raw / "experiment.csv", index=False)
    with replacing(project.answer_key) as draft:
        shop.answer_key.to_csv(draft, index=False, float_format="%.6f")
    return True


def read_answer_key(project: Project) -> pd.DataFrame | None:
    """For the report alone. None unless the file is one that the demo wrote."""
    path = project.answer_key
    if not path.is_file() or not path.read_text(encoding="utf-8", errors="replace").startswith(_KEY_HEADER):
        return None
    return pd.read_csv(path, dtype={"product_id": "str"})
