import os
from pathlib import Path

import pandas as pd
import pytest

from pricing_pipeline.demo import generate_shop

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
for name in ("DAGSTER_HOME", "PRICING_BROKER_URL", "PRICING_PROJECT", "PRICING_WEBHOOK_URL"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def orange_juice(real_data):
    names = {"week_start": "date", "store": "store_id", "brand": "product_id", "cartons": "units"}
    return pd.read_csv(real_data / "orange_juice.csv").rename(columns=names | {"shelf_price": "price"})


@pytest.fixture(scope="session")
def shop():
    """The demo shop. Tests must not change its frames."""
    return generate_shop()
