"""From a panel to a fitted demand model."""

from contextlib import suppress

import numpy as np
import pandas as pd

from pricing_pipeline.arrays import Bools, Floats, group_any, group_first
from pricing_pipeline.demand.baseline import baseline_of
from pricing_pipeline.demand.covariance import t_quantile
from pricing_pipeline.demand.glm import Glm
from pricing_pipeline.demand.options import ModelOptions
from pricing_pipeline.demand.outcome import Outcome
from pricing_pipeline.demand.result import DemandFit, Evidence, Model
from pricing_pipeline.demand.sample import Sample, sales_of
from pricing_pipeline.demand.shrinkage import Departures, product_departures
from pricing_pipeline.demand.structure import Form, choose_form, choose_sample, has_supplied_reference
from pricing_pipeline.errors import NotIdentifiedError
from pricing_pipeline.market.equation import PRICE_TERMS
from pricing_pipeline.market.panel import Panel


def fit_panel(panel: Panel, options: ModelOptions) -> DemandFit:
    sales, sample = evidence_sample(panel, options)
    form, anchors = choose_form(sample, options)
    glm, terms = form.fit(sample), form.terms(sample)
    departures = None if options.pooled else product_departures(sample, glm, terms, always=options.pooled is False)

    estimates = dict(glm.coefficients)
    source = _memory_source(panel, form, options)
    if source == "estimated":
        terms["memory"] = form.memory_effect(sample, estimates)
    covariance = pd.DataFrame(sample.covariance(glm, terms), index=list(terms), columns=list(terms))
    std_errors = dict(zip(terms, np.sqrt(np.diag(covariance)), strict=True))
    products = _product_table(sample, glm, departures, std_errors["long_run"])
    if departures:
        estimates |= {name: products[name].mean() for name in PRICE_TERMS if name in estimates}
    if source != "unused":
        estimates["memory"] = form.memory

    baseline = baseline_of(panel, sales, form, glm.coefficients, products)
    if "weekend" not in estimates and baseline.weekend_std_error is not None:
        estimates["weekend"], std_errors["weekend"] = baseline.weekend, baseline.weekend_std_error
    model = Model(
        family=sales.family,
        anchor=form.anchor,
        memory=form.memory,
        memory_source=source,  # type: ignore[arg-type]
        pooled=departures is None,
        time_effects=sample.effects.dates is not None,
        evidence=evidence_of(sample),
        rows=len(sample.rows),
        degrees_of_freedom=sample.clusters.degrees_of_freedom,
        weekend=baseline.weekend,
        shared_level_variance=baseline.shared_level_variance,
        next_date=pd.Timestamp(panel.calendar.date_of(np.array(panel.n_periods))),
        period_days=panel.calendar.period_days,
    )
    return DemandFit(
        model=model,
        parameters=parameter_table(estimates, std_errors, sample),
        covariance=covariance.rename_axis(index="term", columns="other_term").stack().reset_index(name="covariance"),
        anchors=anchors.assign(evidence=model.evidence),
        products=products,
        series=baseline.series.assign(evidence=model.evidence),
    )


def evidence_sample(panel: Panel, options: ModelOptions) -> tuple[Outcome, Sample]:
    """The randomised rows alone where they can give a price effect; otherwise every row."""
    if panel.randomised.any() and not panel.randomised.all():
        with suppress(NotIdentifiedError):
            return sample_of(panel, panel.randomised, options)
    return sample_of(panel, np.ones_like(panel.randomised), options)


def sample_of(panel: Panel, wanted: Bools, options: ModelOptions) -> tuple[Outcome, Sample]:
    sales = sales_of(panel, wanted)
    return sales, choose_sample(panel, sales, wanted, options)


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


def _memory_source(panel: Panel, form: Form, options: ModelOptions) -> str:
    if form.anchor == "none":
        return "unused"
    if options.memory is not None:
        return "settings"
    return "reference_price" if has_supplied_reference(panel) else "estimated"


def _product_table(sample: Sample, glm: Glm, departures: Departures | None, shared_error: float) -> pd.DataFrame:
    panel = sample.panel
    ids = panel.catalogue["product_id"].iloc[group_first(panel.product_of_series)]
    slopes: Floats = np.tile([glm.coefficients.get(name, 0.0) for name in PRICE_TERMS], (len(ids), 1))
    own = np.zeros((len(ids), 2, 2))
    if departures:
        size = departures.mean.shape[1]
        slopes[:, :size] += departures.mean
        own[:, :size, :size] = departures.covariance
    return pd.DataFrame(
        {
            "product_id": ids.array,
            **dict(zip(PRICE_TERMS, slopes.T, strict=True)),
            "long_run_std_error": np.sqrt(own[:, 0, 0] + shared_error**2),
            "own_long_run_variance": own[:, 0, 0],
            "own_short_run_variance": own[:, 1, 1],
            "own_covariance": own[:, 0, 1],
            "in_fit": group_any(sample.product, np.ones(len(sample.rows), bool), len(ids)),
            "evidence": evidence_of(sample),
        }
    )
