"""The demo shop as a project folder."""

import pandas as pd

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.demo.shop import generate_shop
from pricing_pipeline.project import Project, replacing
from pricing_pipeline.settings.template import settings_template

_KEY_HEADER = "product_id,intercept,long_run,short_run,loss_extra,memory,weekend,sessions\n"


def write_demo(project: Project, seed: int) -> bool:
    """False if the folder already has the demo, whose files are then left as the user has made them."""
    if read_answer_key(project) is not None:
        return False
    if any(path.is_file() and project.private not in path.parents for path in project.folder.rglob("[!.]*")):
        raise InputError(
            f"{project.folder} already holds other files, and the demo would mix with them. Name a new or "
            "empty folder: pricing demo DIR."
        )
    shop = generate_shop(seed)
    randomised = shop.logs["assignment_prob"].notna()
    project.raw.mkdir(parents=True, exist_ok=True)
    project.settings.write_text(settings_template(), encoding="utf-8")
    shop.products.to_csv(project.raw / "products.csv", index=False)
    shop.logs[~randomised].dropna(axis="columns").to_csv(project.raw / "history.csv", index=False)
    shop.logs[randomised].to_csv(project.raw / "experiment.csv", index=False)
    with replacing(project.answer_key) as draft:
        shop.answer_key.to_csv(draft, index=False, float_format="%.6f")
    return True


def read_answer_key(project: Project) -> pd.DataFrame | None:
    """For the report alone. None unless the file is one that the demo wrote."""
    path = project.answer_key
    if not path.is_file() or not path.read_text(encoding="utf-8", errors="replace").startswith(_KEY_HEADER):
        return None
    return pd.read_csv(path, dtype={"product_id": "str"})
