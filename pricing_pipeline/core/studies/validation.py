"""Evidence for a user who has no answer key: the fit on weeks that it has not seen, and beside simpler ones."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import (
    Bools,
    Floats,
    Ints,
    group_any,
    group_codes,
    group_count,
    group_sum,
    ratio,
    stacked,
    t_quantile,
)
from pricing_pipeline.core.demand.covariance import FEWEST_CLUSTERS
from pricing_pipeline.core.demand.evidence import sample_of
from pricing_pipeline.core.demand.fit import evidence_of, parameter_table
from pricing_pipeline.core.demand.glm import ROUGH, Effects, fit_glm
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.demand.rounds import learn_response
from pricing_pipeline.core.demand.sample import Sample, build_sample, sales_of
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.logged_prices import STATIC, Form
from pricing_pipeline.core.market.panel import Panel

_SHARE_HELD_OUT, _MOST_WEEKS_HELD_OUT, _FEWEST_WEEKS = 0.25, 8, 4
_BINS = 8
_UNSEEN_WEIGHT = 1e-7


def backtest(panel: Panel, fit: DemandFit, options: ModelOptions) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The scores, and the calibration of the predicted price effect. Only the choice of anchor has seen these weeks."""
    wanted = panel.randomised | (fit.model.evidence == "observational")
    periods, per_week = panel.period[wanted], panel.calendar.periods_in(7)
    weeks = (periods[-1] + 1 - periods[0]) // per_week
    if weeks < _FEWEST_WEEKS:
        raise NotIdentifiedError(f"A backtest needs {_FEWEST_WEEKS} weeks of evidence.")
    cut = periods[-1] + 1 - per_week * min(int(weeks * _SHARE_HELD_OUT), _MOST_WEEKS_HELD_OUT)

    options, panel = replace(options, anchor=fit.anchor), panel if fit.model.plain else panel.with_empty_shelves()
    sales, training = sample_of(panel, wanted & (panel.period < cut), options)
    response = learn_response(training, options, with_visits=False).response
    is_known = group_any(panel.series[training.rows], np.ones(len(training.rows), bool), panel.n_series)
    sample = build_sample(panel, sales, wanted & is_known[panel.series] & ~(panel.sold_out & (panel.period >= cut)))
    unseen = panel.period[sample.rows] >= cut
    if not unseen.any():
        raise NotIdentifiedError("No series has rows both before and in the last weeks.")
    effect = response.effect(response.prices(panel, sample.rows), sample.product)
    model, baseline = (_predict(sample, unseen, offset) for offset in (effect, 0.0))

    outcome = sample.outcome.take(unseen)
    groups = [group_codes(codes[unseen]) for codes in (sample.product, sample.product_week)]
    clusters = next((codes for codes in groups if group_count(codes) >= 2 * FEWEST_CLUSTERS), np.arange(len(model)))
    with_price, without = outcome.deviance(model), outcome.deviance(baseline)
    improvement, half_width = _ratio_of_sums(without - with_price, without, clusters)
    scores = {
        "first_date": panel.calendar.date_of(np.array([cut])),
        "rows": len(model),
        "model_deviance": with_price.mean(),
        "baseline_deviance": without.mean(),
        "model_error": np.abs(outcome.units - model).mean(),
        "baseline_error": np.abs(outcome.units - baseline).mean(),
        "improvement": improvement,
        "improvement_ci_low": improvement - half_width,
        "improvement_ci_high": improvement + half_width,
        "evidence": fit.model.evidence,
    }
    return pd.DataFrame(scores), _calibration(outcome.units, model, baseline, groups[1]).assign(
        evidence=fit.model.evidence
    )


def _predict(sample: Sample, unseen: Bools, offset: Floats | float) -> Floats:
    """Mean units on the unseen rows, from intercepts and controls fitted to the others."""
    seen = replace(
        sample, rows=sample.rows[~unseen], effects=replace(sample.effects, series=sample.effects.series[~unseen])
    )
    controls = {name: values for name, values in sample.controls.items() if name in seen.controls}
    learned = sample.outcome.weighted(np.where(unseen, _UNSEEN_WEIGHT, 1.0))
    score = fit_glm(learned, controls, sample.effects, offset=offset, tolerance=ROUGH).score
    return sample.outcome.mean_and_variance(score)[0][unseen]


def _calibration(units: Floats, model: Floats, baseline: Floats, clusters: Ints) -> pd.DataFrame:
    """Rows in bins of how far price was expected to move them from the baseline."""
    lift = ratio(model, baseline).round(3)
    bins = np.searchsorted(np.unique(np.quantile(lift, np.arange(1, _BINS) / _BINS)), lift)
    rows = []
    for members in (bins == number for number in np.unique(bins)):
        observed, half_width = _ratio_of_sums(units[members], baseline[members], group_codes(clusters[members]))
        predicted = model[members].sum() / baseline[members].sum()
        rows.append(
            (int(members.sum()), predicted - 1, observed - 1, observed - 1 - half_width, observed - 1 + half_width)
        )
    return pd.DataFrame(rows, columns=["rows", "predicted", "observed", "ci_low", "ci_high"])


def _ratio_of_sums(top: Floats, bottom: Floats, clusters: Ints) -> tuple[float, float]:
    """With the half-width of its 95% interval, from the spread between clusters."""
    value, count = float(top.sum() / max(bottom.sum(), 1e-12)), group_count(clusters)
    if count < 2:
        return value, np.nan
    spread = np.std(group_sum(clusters, top - value * bottom), ddof=1)
    return value, t_quantile(count - 1) * float(spread * np.sqrt(count) / max(bottom.sum(), 1e-12))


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
