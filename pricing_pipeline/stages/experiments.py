"""Stages that design the next experiment, and compare ways of drawing its prices."""

from pricing_pipeline.core.contracts.experiments import BANDIT_STUDY, EXPERIMENT_DESIGN
from pricing_pipeline.core.experiments.bandit_study import bandit_regrets
from pricing_pipeline.core.experiments.design import Goal, design_experiment
from pricing_pipeline.core.experiments.planning import noise_of, planning_shop
from pricing_pipeline.stages.analysis import Analysis
from pricing_pipeline.stages.stage import Made, stage


@stage(EXPERIMENT_DESIGN, deps=["demand_parameters"], group="experiments")
def experiment_design(analysis: Analysis) -> Made:
    analysis.require_on_sale()
    settings, panel = analysis.settings, analysis.panel
    shop, basis = planning_shop(panel, analysis.fit)
    goal = Goal(**dict(settings.design))
    table = design_experiment(shop, basis, noise_of(panel, analysis.fit), settings.ladder, settings.rules.rules(), goal)
    chosen = table[table["chosen"]].iloc[0]
    return Made({"experiment_design": table}, {name: float(chosen[name]) for name in ("weeks", "precision", "cost")})


@stage(BANDIT_STUDY, deps=["demand_parameters"], group="experiments")
def bandit_study(analysis: Analysis) -> Made:
    shop, basis = planning_shop(analysis.panel, analysis.fit)
    table = bandit_regrets(shop, analysis.settings.experiment.options).assign(slopes=basis)
    last = table[(table["week"] == table["week"].max()) & (table["setting"] == "steady")]
    return Made(
        {"bandit_study": table}, {f"{row.strategy} regret %": float(row.regret_percent) for row in last.itertuples()}
    )
