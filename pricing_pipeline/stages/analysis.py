"""The logs that are modelled together, and what the stages have worked out from them so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from pricing_pipeline.core.checks.audit import Audit, audit
from pricing_pipeline.core.checks.proxy import pending_rows
from pricing_pipeline.core.contracts.demand import FIT_TABLES
from pricing_pipeline.core.contracts.gate import HELD_OUT_ROWS
from pricing_pipeline.core.demand.baseline import ON_SALE_DAYS
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.frames import build_panel
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.policies.protocol import Policy
from pricing_pipeline.core.studies.lineup import Lineup
from pricing_pipeline.core.studies.scope import scope_of
from pricing_pipeline.project import Project
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.stages.candidates import candidates_of
from pricing_pipeline.warehouse.segments import Inputs
from pricing_pipeline.warehouse.store import Store


@dataclass
class Analysis:
    project: Project
    settings: Settings
    store: Store  # has the earlier stages' tables
    read_inputs: Callable[[], Inputs]
    partial_weeks: Sequence[date]
    days_behind: int = 0  # by which a segment's logs end before the shop's
    cut_categories: Sequence[str] = ()  # those of a segment that other segments share

    @property
    def is_whole_shop(self) -> bool:
        return not self.settings.model.segment_by

    @cached_property
    def unchecked_panel(self) -> Panel:
        return build_panel(*self.read_inputs(), self.settings.model.controls)

    @cached_property
    def audit(self) -> Audit:
        settings, panel = self.settings, self.unchecked_panel
        partial = panel.calendar.period_of(np.array(self.partial_weeks, "datetime64[D]"))
        complete = ~np.isin(panel.period, partial) & ~pending_rows(panel, settings.experiment.reward_delay_days)
        return audit(panel.trusting(complete), settings.model.options, settings.ladder, settings.checks.accept_dates)

    @cached_property
    def panel(self) -> Panel:
        """The logs as the gate passed them."""
        panel, held_out = self.unchecked_panel, self.store.read(HELD_OUT_ROWS)
        series = held_out.merge(panel.catalogue.reset_index(), on=["product_id", "store_id"])
        keys = panel.calendar.period_of(series["date"].to_numpy()) * panel.n_series + series["index"].to_numpy()
        return panel.trusting(~np.isin(panel.period * panel.n_series + panel.series, keys))

    @cached_property
    def fit(self) -> DemandFit | None:
        tables: dict[str, pd.DataFrame] = {str(schema.name): self.store.read(schema) for schema in FIT_TABLES}
        return DemandFit.from_tables(tables) if len(tables["demand_model"]) else None

    def require_fit(self) -> DemandFit:
        if self.fit is None:
            raise NotIdentifiedError("The logs give no price effect; see the identification check.")
        return self.fit

    def require_on_sale(self) -> None:
        if self.days_behind >= ON_SALE_DAYS:
            raise NotIdentifiedError(
                f"The segment's logs end {self.days_behind} days before the shop's, so it counts as withdrawn."
            )

    @cached_property
    def candidates(self) -> list[Policy]:
        return candidates_of(self.project, self.settings)

    @cached_property
    def lineup(self) -> Lineup:
        """Raises NotIdentifiedError, with the reason, where there is nothing to simulate."""
        self.require_on_sale()
        fit, simulator = self.require_fit(), self.settings.simulator
        calendar = simulator.rule.policy("rule") if simulator.rule else None
        scope = scope_of(fit, self.settings.plan_options)
        return Lineup(self.panel, fit, scope, calendar, self.candidates, simulator.q_learning)
