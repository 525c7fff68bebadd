"""What changed since the last run whose inputs were different."""

import json

import pandas as pd

from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.report.results import Results

_LEAST_MOVE = 0.01  # of list price
# Each takes the id of that run.
EARLIER = {
    "run": "FROM runs WHERE run_id = $1",
    "files": "FROM run_files WHERE run_id = $1",
    "parameters": "FROM parameter_history WHERE run_id = $1",
    "plan": "FROM plan_history WHERE run_id = $1",
}


def changes_since(
    earlier: dict[str, pd.DataFrame], results: Results, files: pd.DataFrame, settings: str, code: str
) -> list[str]:
    if earlier["run"].empty:
        return []
    run, before = earlier["run"].iloc[0], dict(earlier["files"][["file", "sha256"]].to_numpy())
    now, old_settings = dict(files[["file", "sha256"]].to_numpy()), json.loads(run["settings"])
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
    if max(map(len, slopes)) <= 1:  # segments have one each
        was, is_now = (
            "{estimate:.2f} ({evidence})".format(**each.iloc[0]) if len(each) else "unknown" for each in slopes
        )
        lines.append(
            "The long-run slope " + (f"is still {was}." if was == is_now else f"was {was}, and is now {is_now}.")
        )
    if len(earlier["plan"]) and len(results.plan_products):
        both = results.plan_products.merge(earlier["plan"], on=["product_id", "store_id"], suffixes=("", "_before"))
        moved = both[(both["mean_multiplier"] - both["mean_multiplier_before"]).abs() > _LEAST_MOVE]
        examples = some_of(
            f"{row.product_id} from {row.mean_multiplier_before:.2f} to {row.mean_multiplier:.2f}"
            for row in moved.itertuples()
        )
        lines.append(
            f"Planned prices move for {len(moved):,} of {len(both):,}"
            + (f", as multiples of list: {examples}." if examples else ".")
        )
    return lines
