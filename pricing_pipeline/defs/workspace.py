"""The code location of one project, which workspace.yaml and `pricing ui` load."""

import os
from pathlib import Path

import dagster as dg

from pricing_pipeline.defs import definitions_of, executor_of
from pricing_pipeline.defs.site import Site
from pricing_pipeline.project import DEFAULT_FOLDER, FOLDER_VARIABLE, UI_VARIABLE

_site = Site.of(Path(os.environ.get(FOLDER_VARIABLE) or DEFAULT_FOLDER), has_own_ui=UI_VARIABLE in os.environ)
# The executor here is that of launches from the asset graph.
defs = dg.Definitions.merge(definitions_of(_site), dg.Definitions(executor=executor_of(_site)))
