"""The demo shop matches the textbook's in kind, whichever seed makes it."""

import pandas as pd
import pytest

from pricing_pipeline.api.arguments import panel_of
from pricing_pipeline.core.demand.fit import fit_panel
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.studies.lineup import Lineup, compare_policies
from pricing_pipeline.core.studies.scenarios import scenarios_of
from pricing_pipeline.core.studies.scope import PlanOptions, scope_of
from pricing_pipeline.core.studies.sensitivity import study_sensitivity
from pricing_pipeline.core.studies.validation import compare_fits
from pricing_pipeline.demo import generate_shop


def test_a_seed_gives_one_shop(shop):
    pd.testing.assert_frame_equal(generate_shop(0).logs, shop.logs)
    assert not generate_shop(1).logs.equals(shop.logs)


@pytest.mark.parametrize("seed", range(4))
def test_matches_the_textbook_in_kind(seed):
    shop = generate_shop(seed)
    history = shop.logs[shop.logs.assignment_prob.isna()].merge(shop.products)
    multiplier = (history.price / history.list_price).round(2)
    assert set(multiplier) == {0.85, 1.0}
    sale = multiplier < 1
    after = history.date.isin(history.date[sale] + pd.Timedelta(days=7))
    totals = history.groupby(sale + 2 * after)[["units", "sessions"]].sum()
    assert list(totals.units / totals.sessions) == pytest.approx([0.20, 0.37, 0.19], abs=0.02)

    panel = panel_of(shop.logs, shop.products)
    fit = fit_panel(panel, ModelOptions())
    fits = compare_fits(panel, fit, ModelOptions()).set_index(["fit", "term"])
    assert 0.6 < fits.estimate["naive", "long_run"] < 0.9
    assert fits.estimate["history", "long_run"] < -4
    for term in ("long_run", "short_run"):
        assert fits.ci_low["experiment", term] < shop.answer_key[term].mean() < fits.ci_high["experiment", term]
    assert list(fits.evidence.xs("long_run", level="term")) == ["observational", "observational", "randomised"]

    lineup = Lineup(panel, fit, scope_of(fit, PlanOptions()), with_q_learning=False)
    values = compare_policies(lineup)["policy_values"].set_index("policy")
    assert values.margin["rule"] < values.margin["greedy"] < values.margin["fixed"]
    assert values.mean_multiplier["fixed"] > 1.12
    scenarios = list(scenarios_of(panel, fit, lineup.scope, ModelOptions(), from_list=False))
    regret = study_sensitivity(lineup, scenarios)["sensitivity"].set_index("scenario").regret
    assert regret["reference_effect_ignored"] > max(regret["slopes_30pct_smaller"], regret["slopes_30pct_larger"])
