"""The naive fit, the history fit and the experiment fit, side by side."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, stacked
from pricing_pipeline.core.demand.effects import Effects
from pricing_pipeline.core.demand.evidence import sample_of
from pricing_pipeline.core.demand.fit import evidence_of, parameter_table
from pricing_pipeline.core.demand.glm import fit_glm
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.demand.sample import Sample, build_sample, sales_of
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.logged_prices import STATIC, Form
from pricing_pipeline.core.market.panel import Panel


def compare_fits(panel: Panel, fit: DemandFit, options: ModelOptions) -> pd.DataFrame:
    """A fit that its rows cannot give is left out."""
    tables = {}
    with suppress(NotIdentifiedError):
        tables["naive"] = _naive(panel)
    if fit.model.evidence == "randomised":
        with suppress(NotIdentifiedError):
            tables["history"] = _history(panel, fit.response.form, options)
    tables["experiment" if fit.model.evidence == "randomised" else "history"] = fit.summary()
    return stacked(tables, "fit")


def _naive(panel: Panel) -> pd.DataFrame:
    """Sales on log price with one intercept, so that it compares products with each other."""
    wanted = panel.randomised if panel.randomised.all() else ~panel.randomised
    sample = build_sample(panel, sales_of(panel, wanted), wanted)
    flat = replace(sample, effects=Effects(np.zeros(len(sample.rows), np.intp)))
    terms = {"long_run": np.log(panel.price[sample.rows])}
    if not flat.varies(terms):
        raise NotIdentifiedError("Every row has the same price.")
    # Even on randomised rows, the list prices that it compares were not drawn.
    return _table(flat, terms).assign(evidence="observational")


def _history(panel: Panel, form: Form, options: ModelOptions) -> pd.DataFrame:
    """The experiment's anchor and memory, so that the slopes mean the same."""
    _, sample = sample_of(panel, ~panel.randomised, options)
    return _table(sample, sample.price_terms(form if sample.identifies(form) else STATIC) | sample.controls)


def _table(sample: Sample, terms: dict[str, Floats]) -> pd.DataFrame:
    glm = fit_glm(sample.outcome, terms, sample.effects)
    std_errors = dict(zip(terms, np.sqrt(np.diag(sample.covariance(glm, terms))), strict=True))
    return parameter_table(glm.coefficients, std_errors, evidence_of(sample), sample.clusters.degrees_of_freedom)
