"""The stages that follow the gate in every run, each after those that it needs."""

from pricing_pipeline.stages import decisions, experiments, models

MODEL_STAGES = (
    models.demand_parameters,
    models.fit_comparison,
    models.backtest,
    models.policy_estimates,
    models.policy_values,
    decisions.price_plan,
    decisions.sensitivity,
    experiments.experiment_design,
)
