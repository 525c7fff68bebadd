"""The code location that workspace.yaml loads."""

import os
from pathlib import Path

from pricing_pipeline.orchestration.definitions import load_definitions
from pricing_pipeline.project import DEFAULT_FOLDER, FOLDER_VARIABLE, Project

defs = load_definitions(Project(Path(os.environ.get(FOLDER_VARIABLE) or DEFAULT_FOLDER).resolve()))
