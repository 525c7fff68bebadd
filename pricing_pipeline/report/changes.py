"""What changed since the last run whose inputs were different."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.report.results import Results

_PRICES = ("first_price", "lowest_price", "highest_price")
_CAUSES = {"list_price": "list price", "unit_cost": "cost", "min_price": "minimum price", "max_price": "maximum price"}
_HALF_A_CENT, _MOVES_SHOWN = 0.005, 5
# Each takes the id of that run.
EARLIER = {
    "run": "FROM runs WHERE run_id = $1",
    "files": "FROM run_files WHERE run_id = $1",
    "parameters": "FROM parameter_history WHERE run_id = $1",
    "plan": "FROM plan_history WHERE run_id = $1",
}


def changes_since(
    earlier: dict[str, pd.DataFrame], current: dict[str, pd.DataFrame], results: Results, settings: str, code: str
) -> list[str]:
    if earlier["run"].empty:
        return []
    run, before = earlier["run"].iloc[0], dict(earlier["files"][["file", "sha256"]].to_numpy())
    now, old_settings = dict(current["files"][["file", "sha256"]].to_numpy()), json.loads(run["settings"])
    lines = [f"The run of {run['finished_at']:%Y-%m-%d %H:%M} UTC said: “{run['headline']}”"]
    if (rows := int(results.size["rows"].iloc[0])) != run["log_rows"]:
        lines.append(f"The logs have gone from {run['log_rows']:,} to {counted(rows, 'row')}.")
    differences = {
        "New or changed files": [name for name, digest in now.items() if before.get(name) != digest],
        "Files no longer used": [name for name in before if name not in now],
        "Settings changed under": [
            name for name, value in json.loads(settings).items() if old_settings.get(name) != value
        ],
        "The code has changed; it was": [run["code_version"]] * (run["code_version"] != code),
    }
    lines += [f"{title}: {some_of(names)}." for title, names in differences.items() if names]
    slopes = [table[table["term"] == "long_run"] for table in (earlier["parameters"], results.demand_parameters)]
    if list(map(len, slopes)) == [1, 1]:  # segments have one each
        was, is_now = (f"{1.1 ** each['estimate'].iloc[0] - 1:+.0%} ({each['evidence'].iloc[0]})" for each in slopes)
        lines.append(
            "A lasting 10% rise "
            + (f"still moves demand by {was}." if was == is_now else f"moved demand by {was}, and now by {is_now}.")
        )
    otherwise = (
        "the settings changed"
        if set(differences["Settings changed under"]) - {"report", "tests"}
        else "the new sales show another response to price"
    )
    if (
        not differences["New or changed files"]
        + differences["Files no longer used"]
        + differences["Settings changed under"]
    ):
        otherwise = "the code changed"
    return [*lines[:1], *_moves(earlier["plan"], current["plan"], results, otherwise), *lines[1:]]


def _moves(before: pd.DataFrame, now: pd.DataFrame, results: Results, otherwise: str) -> Iterator[str]:
    """How many planned prices moved, and the largest moves with their causes."""
    both = now.merge(before, on=["product_id", "store_id"], suffixes=("", "_before"))
    if len(both) and both["first_price_before"].isna().all():
        yield "That run's release did not record its planned prices, so they cannot be compared."
        return
    gaps = pd.DataFrame({name: (both[name] - both[f"{name}_before"]).abs() for name in _PRICES})
    moved = both.assign(size=gaps.max(axis=1) / both["first_price_before"])[gaps.max(axis=1) > _HALF_A_CENT]
    if len(both):
        yield f"Planned prices move for {len(moved):,} of {len(both):,}." + " The largest moves:" * bool(len(moved))
    for _, row in moved.nlargest(_MOVES_SHOWN, "size").iterrows():
        was, is_now = (_planned(row, suffix, results) for suffix in ("_before", ""))
        causes = [
            words for name, words in _CAUSES.items() if not np.isclose(row[name], row[f"{name}_before"], equal_nan=True)
        ]
        store = f" in store {row['store_id']}" if pd.notna(row["store_id"]) else ""
        why = f"its {' and '.join(causes)} changed" if causes else otherwise
        yield f"{row['product_id']}{store} from {was} to {is_now}, as {why}."
    for count, what in ((len(now) - len(both), "new to the plan"), (len(before) - len(both), "no longer planned")):
        if count:
            yield f"Prices {what}: {count:,}."


def _planned(row: pd.Series, suffix: str, results: Results) -> str:
    first, lowest, highest = (results.money.price(row[name + suffix]) for name in _PRICES)
    return first if lowest == highest else f"{first} (between {lowest} and {highest})"
