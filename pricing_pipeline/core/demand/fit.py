"""From a panel to a fitted demand model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pricing_pipeline.core.arrays import Floats, distinct_count, group_count, t_quantile
from pricing_pipeline.core.demand.baseline import baseline_of
from pricing_pipeline.core.demand.evidence import evidence_sample
from pricing_pipeline.core.demand.form import Form
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit, Evidence, MemorySource, Model
from pricing_pipeline.core.demand.sample import Sample
from pricing_pipeline.core.demand.shrinkage import NO_SPREAD, VARYING, Slopes
from pricing_pipeline.core.demand.structure import choose_form
from pricing_pipeline.core.demand.working import linearise
from pricing_pipeline.core.market.equation import PRICE_TERMS
from pricing_pipeline.core.market.gaps import lacks_zeros
from pricing_pipeline.core.market.panel import Panel

_FEWEST_PRODUCTS_TO_VARY = 3


@dataclass(frozen=True)
class Terms:
    estimates: dict[str, float]  # the catalogue's averages
    covariance: pd.DataFrame
    products: pd.DataFrame


def fit_panel(panel: Panel, options: ModelOptions) -> DemandFit:
    sales, sample = evidence_sample(panel, options)
    is_few = distinct_count(sample.product) < _FEWEST_PRODUCTS_TO_VARY
    pooled = is_few if options.pooled is None else options.pooled
    form, anchors = choose_form(sample, options, pooled)
    source = _memory_source(panel, form, options)
    terms = fit_terms(sample, form, pooled=pooled, memory_is_estimated=source == "estimated")
    baseline = baseline_of(panel, sales, form, terms.estimates, terms.products, sample)

    estimates = terms.estimates | ({} if source == "unused" else {"memory": form.memory})
    std_errors = dict(zip(terms.covariance, np.sqrt(np.diag(terms.covariance)), strict=True))
    if "weekend" not in estimates and baseline.weekend_std_error is not None:
        estimates["weekend"], std_errors["weekend"] = baseline.weekend, baseline.weekend_std_error
    multipliers = panel.multiplier[sample.rows]
    model = Model(
        family=sales.family,
        anchor=form.anchor,
        memory=form.memory,
        memory_source=source,
        pooled=pooled,
        time_effects=sample.effects.dates is not None,
        evidence=evidence_of(sample),
        lacks_zeros=lacks_zeros(panel),
        rows=len(sample.rows),
        draws=group_count(sample.draws) if sample.is_randomised else 0,
        degrees_of_freedom=sample.clusters.degrees_of_freedom,
        weekend=baseline.weekend,
        shared_level_variance=baseline.shared_level_variance,
        lowest_multiplier=float(multipliers.min()),
        highest_multiplier=float(multipliers.max()),
        next_date=pd.Timestamp(panel.calendar.date_of(np.array(panel.n_periods))),
        period_days=panel.calendar.period_days,
    )
    pairs = terms.covariance.rename_axis(index="term", columns="other_term").stack()
    return DemandFit(
        model=model,
        parameters=parameter_table(estimates, std_errors, sample),
        covariance=pairs.reset_index(name="covariance"),
        anchors=anchors.assign(evidence=model.evidence),
        products=terms.products,
        series=baseline.series.assign(evidence=model.evidence),
    )


def fit_terms(sample: Sample, form: Form, *, pooled: bool, memory_is_estimated: bool) -> Terms:
    """The plain GLM. Unless pooled, the price terms then come from the working model around it."""
    glm, prices = form.fit(sample), form.price_terms(sample)
    estimates = dict(glm.coefficients)
    # To first order memory is one more term, and the others' errors then carry its uncertainty.
    memory = {"memory": form.memory_effect(sample, estimates)} if memory_is_estimated else {}
    names = [*prices, *memory, *sample.controls]
    covariance = sample.covariance(glm, prices | memory | sample.controls)
    by_product = np.tile([estimates[name] for name in prices], (len(sample.panel.products), 1))
    own: Floats = np.zeros((len(by_product), len(prices), len(prices)))
    if not pooled:
        working = linearise(sample, glm, prices)
        white = np.array([*map(working.whiten, (prices | memory).values())])
        slopes = Slopes.of(working, white[: len(prices)], NO_SPREAD).with_best_spreads()
        by_product, own = slopes.by_product, slopes.own_covariance()
        estimates |= dict(zip(prices, by_product.mean(axis=0).tolist(), strict=True))
        of_controls = covariance[len(white) :, len(white) :]
        covariance = block_diag(Slopes.of(working, white, slopes.spreads).covariance_of_average(), of_controls)
    products = _product_table(sample, by_product, own, covariance[0, 0])
    return Terms(estimates, pd.DataFrame(covariance, index=names, columns=names), products)


def evidence_of(sample: Sample) -> Evidence:
    return "randomised" if sample.is_randomised else "observational"


def parameter_table(estimates: dict[str, float], std_errors: dict[str, float], sample: Sample) -> pd.DataFrame:
    """A term with no standard error was given, not estimated."""
    leading = [name for name in (*PRICE_TERMS, "memory", "weekend") if name in estimates]
    terms = [*leading, *(name for name in estimates if name not in leading)]
    estimate = np.array([estimates[name] for name in terms])
    std_error = np.array([std_errors.get(name, 0.0) for name in terms])
    reach = t_quantile(sample.clusters.degrees_of_freedom) * std_error
    bounds = np.array([(0.0, 1.0) if name == "memory" else (-np.inf, np.inf) for name in terms]).T
    return pd.DataFrame(
        {
            "term": terms,
            "estimate": estimate,
            "std_error": std_error,
            "ci_low": np.clip(estimate - reach, *bounds),
            "ci_high": np.clip(estimate + reach, *bounds),
            "evidence": evidence_of(sample),
        }
    )


def _memory_source(panel: Panel, form: Form, options: ModelOptions) -> MemorySource:
    if form.anchor == "none":
        return "unused"
    if options.memory is not None:
        return "settings"
    return "reference_price" if panel.has_supplied_reference else "estimated"


def _product_table(sample: Sample, slopes: Floats, own: Floats, shared_variance: float) -> pd.DataFrame:
    slopes = np.pad(slopes, [(0, 0), (0, len(PRICE_TERMS) - slopes.shape[1])])
    own = np.pad(own, [(0, 0), (0, VARYING), (0, VARYING)])
    return pd.DataFrame(
        {
            "product_id": sample.panel.products["product_id"],
            **dict(zip(PRICE_TERMS, slopes.T, strict=True)),
            "long_run_std_error": np.sqrt(own[:, 0, 0] + shared_variance),
            "own_long_run_variance": own[:, 0, 0],
            "own_short_run_variance": own[:, 1, 1],
            "own_covariance": own[:, 0, 1],
            "in_fit": np.bincount(sample.product, minlength=len(slopes)) > 0,
            "evidence": evidence_of(sample),
        }
    )
