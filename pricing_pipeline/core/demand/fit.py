"""From a panel to a fitted demand model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pricing_pipeline.core.arrays import Floats, distinct_count, group_codes, group_count, group_sum, ratio, t_quantile
from pricing_pipeline.core.demand.baseline import Baseline
from pricing_pipeline.core.demand.equation_fit import CLEAR
from pricing_pipeline.core.demand.evidence import evidence_sample
from pricing_pipeline.core.demand.misfit import COLUMNS, Residuals, find_misfits
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit, Evidence, MemorySource, Model
from pricing_pipeline.core.demand.rounds import Learned, estimates_memory, is_pooled, learn_response, rungs_of
from pricing_pipeline.core.demand.rows import FittedRows
from pricing_pipeline.core.demand.sample import Sample, visits_of
from pricing_pipeline.core.market.logged_prices import Form
from pricing_pipeline.core.market.overrides import is_biased_by_overrides
from pricing_pipeline.core.market.panel import Panel, lacks_zeros
from pricing_pipeline.core.market.terms import CROSS, HIGHER_ORDER, LONG_RUN, MEMORY, PRICE_TERMS, term_named
from pricing_pipeline.core.threads import one_blas_thread

_DRAWS_FOR_A_DEGREE = 2  # of freedom: the draws near list price say little about the noise in a slope


@dataclass(frozen=True)
class _Errors:
    """What the fit leaves uncertain."""

    names: list[str]
    covariance: Floats  # of the slopes' average, weighted by revenue
    std_errors: dict[str, float]  # of their plain mean
    degrees_of_freedom: int
    chances: dict[str, float]
    departures: pd.DataFrame


@one_blas_thread()
def fit_panel(panel: Panel, options: ModelOptions) -> DemandFit:
    options = options.for_panel(panel)
    panel = panel if options.pooled else panel.with_empty_shelves()
    sales, sample = evidence_sample(panel, options)
    learned = learn_response(sample, options)
    response, evidence, count = learned.response, evidence_of(sample), len(panel.products)
    form, source = response.form, _memory_source(panel, response.form, options)
    shock = learned.equations[0].linearised.shock if learned.equations else 0.0
    revenue = group_sum(sample.product, sample.outcome.units * panel.list_price[sample.rows], count)
    weight = revenue / revenue.sum()
    errors = _in_full(learned, weight) if learned.equations else _plain(sample, learned, source == "estimated")
    baseline = Baseline(panel, sales, response, sample, shock)

    asked = (term for each in learned.equations for term in each.terms)
    assumed = {term.name for term in asked if term.chance == 1 and term.is_one_of(*HIGHER_ORDER)}
    means = {name: float(slope.mean()) for name, slope in response.slopes.items()}
    estimates = {name: mean for name, mean in means.items() if errors.chances[name] >= CLEAR and name not in assumed}
    estimates |= ({} if source == "unused" else {"memory": form.memory}) | response.controls
    std_errors, levels = dict(errors.std_errors), baseline.levels
    if "weekend" not in estimates and levels.weekend_std_error is not None:
        estimates["weekend"], std_errors["weekend"] = levels.weekend, levels.weekend_std_error
    multipliers = _multipliers(sample)
    mixed = learned.equations[0].mixed if learned.equations else None
    is_shared = CROSS.name in response.slopes and CROSS.name not in learned.equations[0].varying
    shrinkage = mixed.if_certain(CROSS.name) if mixed and is_shared else (0.0, 0.0)
    model = Model(
        family=sales.family,
        anchor=form.anchor,
        memory=form.memory,
        memory_source=source,
        plain=not learned.equations,
        pooled=is_pooled(sample, options),
        separates_switching=CROSS.name in errors.chances,
        cross_shrinkage=shrinkage[0],
        cross_variance_saved=shrinkage[1],
        time_effects=sample.effects.dates is not None,
        evidence=evidence,
        lacks_zeros=lacks_zeros(panel),
        biased_by_overrides=sample.is_randomised and is_biased_by_overrides(panel),
        rows=len(sample.rows),
        draws=group_count(sample.draws) if sample.is_randomised else 0,
        degrees_of_freedom=errors.degrees_of_freedom,
        weekend=levels.weekend,
        shock=shock,
        shared_level_variance=baseline.outlook.variance or levels.shared_variance,
        lowest_multiplier=float(multipliers.min()),
        highest_multiplier=float(multipliers.max()),
        next_date=pd.Timestamp(panel.calendar.date_of(np.array(panel.n_periods))),
        period_days=panel.calendar.period_days,
    )
    misfits = pd.DataFrame(columns=COLUMNS)
    if sample.is_randomised:
        misfits = find_misfits(panel, rungs_of(sample), list(_residuals(sample, learned)))
    size = len(errors.names)
    pairs = {"term": np.repeat(errors.names, size), "other_term": errors.names * size}
    return DemandFit(
        model=model,
        parameters=parameter_table(estimates, std_errors, evidence, errors.degrees_of_freedom),
        terms=_term_table(means, errors, assumed).assign(evidence=evidence),
        covariance=pd.DataFrame(pairs | {"covariance": errors.covariance.ravel()}),
        departures=errors.departures,
        anchors=learned.anchors.assign(evidence=evidence),
        products=_product_table(sample, learned, errors, weight),
        slopes=slope_table(baseline),
        series=baseline.series().assign(**_tested_prices(sample), evidence=evidence),
        outlook=baseline.outlook.table(),
        recent_prices=baseline.recent_prices(),
        misfits=misfits,
    )


def evidence_of(sample: Sample) -> Evidence:
    return "randomised" if sample.is_randomised else "observational"


def parameter_table(
    estimates: dict[str, float], std_errors: dict[str, float], evidence: Evidence, degrees_of_freedom: int
) -> pd.DataFrame:
    """A term with no standard error was given, not estimated."""
    leading = [name for name in (*PRICE_TERMS, "memory") if name in estimates]
    terms = [*leading, *(name for name in estimates if name not in leading)]
    estimate = np.array([estimates[name] for name in terms])
    std_error = np.array([std_errors.get(name, 0.0) for name in terms])
    half_width = t_quantile(degrees_of_freedom) * std_error
    bounds = np.array([(0.0, 1.0) if name == "memory" else (-np.inf, np.inf) for name in terms]).T
    return pd.DataFrame(
        {
            "term": terms,
            "estimate": estimate,
            "std_error": std_error,
            "ci_low": np.clip(estimate - half_width, *bounds),
            "ci_high": np.clip(estimate + half_width, *bounds),
            "evidence": evidence,
        }
    )


def slope_table(baseline: Baseline) -> pd.DataFrame:
    response, ids = baseline.response, baseline.panel.products["product_id"]
    slopes = response.slopes | {MEMORY: np.full(len(ids), response.form.memory)}
    product, term = np.tile(np.arange(len(ids)), len(slopes)), np.arange(len(slopes)).repeat(len(ids))
    return pd.DataFrame(
        {
            "product_id": ids.array.take(product),
            "term": pd.array(list(slopes), "str").take(term),
            "slope": np.concatenate(list(slopes.values())),
            "recent_mean": np.concatenate([baseline.levels.means.get(name, np.zeros(len(ids))) for name in slopes]),
        }
    )


def _multipliers(sample: Sample) -> Floats:
    return (sample.panel.drawn_multiplier if sample.is_randomised else sample.panel.multiplier)[sample.rows]


def _tested_prices(sample: Sample) -> dict[str, Floats]:
    """By series: its own in the evidence, and the shop's range of multipliers on the list price that it had then."""
    panel, multiplier = sample.panel, _multipliers(sample)
    series, list_price = panel.series[sample.rows], panel.list_price[sample.rows]
    then = panel.list_price[panel.last_row]
    then[series[::-1]] = list_price[::-1]
    lowest, highest = then * multiplier.min(), then * multiplier.max()
    np.minimum.at(lowest, series, multiplier * list_price)
    np.maximum.at(highest, series, multiplier * list_price)
    return {"lowest_tested": lowest, "highest_tested": highest}


def _plain(sample: Sample, learned: Learned, memory_is_estimated: bool) -> _Errors:
    response = learned.response
    columns = sample.price_terms(response.form)
    if memory_is_estimated:
        columns["memory"] = response.memory_column(sample.prices(response.form), sample.product)
    columns |= sample.controls
    covariance = sample.covariance(learned.glm, columns)
    std_errors = dict(zip(columns, np.sqrt(np.diag(covariance)), strict=True))
    chances, none = dict.fromkeys(columns, 1.0), _departure_table({}, [], np.zeros((0, 0, 0)))
    return _Errors(list(columns), covariance, std_errors, sample.clusters.degrees_of_freedom, chances, none)


def _in_full(learned: Learned, weight: Floats) -> _Errors:
    """Given the visits, whether they buy is independent of how many came, and so are the two equations' errors."""
    sample = learned.equations[0].sample
    products, names, blocks, departures = sample.panel.products, [], [], []
    std_errors: dict[str, float] = {}
    chances: dict[str, float] = {}
    first_of_category = products.drop_duplicates("category")
    for equation in learned.equations:
        wanted = {*equation.slopes, MEMORY, *(() if equation.on_visits else sample.controls)}
        kept = [name for name in equation.coefficients if name in wanted]
        of_mean = equation.covariance_of_average(kept, np.full(len(products), 1 / len(products)))
        std_errors |= dict(zip(kept, np.sqrt(np.maximum(np.diag(of_mean), 0)), strict=True))
        blocks.append(equation.covariance_of_average(kept, weight))
        names += kept
        chances |= equation.chances
        own, of_categories = equation.departures(equation.varying)
        departures += [
            _departure_table({"product_id": products["product_id"]}, equation.varying, own),
            _departure_table({"category": first_of_category["category"]}, equation.varying, of_categories),
        ]
    freedom = sample.clusters.degrees_of_freedom
    if sample.is_randomised:  # the coarsest noise that the model measures is that of a category in a week
        category = sample.panel.category_of_product[sample.product]
        freedom = max(freedom, group_count(group_codes(category, sample.week)) - distinct_count(category))
    if sample.has_wide_draws:
        freedom = min(freedom, max(group_count(sample.draws) // _DRAWS_FOR_A_DEGREE - 1, 1))
    return _Errors(names, block_diag(*blocks), std_errors, freedom, chances, pd.concat(departures, ignore_index=True))


def _departure_table(owners: dict[str, pd.Series], names: list[str], covariance: Floats) -> pd.DataFrame:
    """From (owners, terms, terms), without the zeros."""
    (owner, term, other), labels = np.nonzero(covariance), pd.array(names, "str")
    nobody = pd.array([None], "str").take(np.zeros_like(owner))
    table = {"product_id": nobody, "category": nobody} | {name: ids.array.take(owner) for name, ids in owners.items()}
    pairs = {"term": labels.take(term), "other_term": labels.take(other), "covariance": covariance[owner, term, other]}
    return pd.DataFrame(table | pairs)


def _term_table(means: dict[str, float], errors: _Errors, assumed: set[str]) -> pd.DataFrame:
    terms, varying = [term_named(name) for name in means], set(errors.departures["term"].unique())
    return pd.DataFrame(
        {
            "term": list(means),
            "topic": ["visits" if term.on_visits else term.topic for term in terms],
            "meaning": [term.meaning for term in terms],
            "chance": [errors.chances[name] for name in means],
            "is_assumed": [term.chance == 1 or term.name in assumed for term in terms],
            "estimate": list(means.values()),
            "std_error": [errors.std_errors[name] for name in means],
            "differs": [name in varying for name in means],
        }
    )


def _product_table(sample: Sample, learned: Learned, errors: _Errors, weight: Floats) -> pd.DataFrame:
    products, variance = sample.panel.products, np.full(len(weight), errors.std_errors[LONG_RUN.name] ** 2)
    for sales in learned.equations[:1]:
        own, of_categories = (each[:, 0, 0] for each in sales.departures([LONG_RUN.name]))
        variance += own + of_categories[sample.panel.category_of_product]
    return pd.DataFrame(
        {
            "product_id": products["product_id"],
            "category": products["category"],
            **{name: learned.response.slopes.get(name, 0.0) for name in PRICE_TERMS},
            "long_run_std_error": np.sqrt(variance),
            "weight": weight,
            "in_fit": np.bincount(sample.product, minlength=len(weight)) > 0,
            "evidence": evidence_of(sample),
        }
    )


def _residuals(sample: Sample, learned: Learned) -> Iterator[Residuals]:
    """Of sales, of visits, and of the sales lost to shelves that seem to have been empty."""
    panel, glm = sample.panel, learned.glm
    yield Residuals("sales", sample.rows, glm.residual, sample.outcome.mean_and_variance(glm.score)[0])
    for visits in learned.equations[1:]:
        yield Residuals("visits", visits.sample.rows, visits.glm.residual, visits.glm.variance)
    if sample.outcome.has_visits and not learned.equations:
        seen, series = visits_of(panel).take(sample.rows), sample.effects.series
        mean = seen.exposure * ratio(group_sum(series, seen.units), group_sum(series, seen.exposure))[series]
        yield Residuals("visits", sample.rows, seen.units - mean, mean)
    if panel.looks_empty is not None:
        drawn = FittedRows(panel, np.flatnonzero(panel.randomised & panel.trusted), learned.response, False)
        lost = drawn.residual * panel.looks_empty[drawn.rows]
        yield Residuals("sales, counting empty shelves,", drawn.rows, lost, drawn.logged[0])


def _memory_source(panel: Panel, form: Form, options: ModelOptions) -> MemorySource:
    if form.anchor == "none":
        return "unused"
    if options.memory is not None:
        return "settings"
    return "estimated" if estimates_memory(panel, form, options) else "reference_price"
