"""Whether the files, taken together, agree with each other and with the settings."""

from pathlib import Path

import pandas as pd

from pricing_pipeline.core.errors import InputError, did_you_mean, some_of
from pricing_pipeline.loading.formats import FORMATS
from pricing_pipeline.settings.model import Settings

_MUST_AGREE = {
    "currency": "{} has prices in {}, and {} in {}. Convert them to one currency.",
    "first_day": "{} starts at day {}, and {} at day {}. Set first_day under [input] to the day that start_date names.",
}


def require_agreement(sources: pd.DataFrame, settings: Settings, raw: Path) -> None:
    """`sources` has a row for each table that is stored: its label, kind, note and facts."""
    if not (sources["kind"] == "logs").any():
        skipped = "".join(
            f"\n  {row.label}: {row.note}" for row in sources.query("kind == 'skipped'").head().itertuples()
        )
        raise InputError(
            f"{raw} holds no logs. Put a file there ({some_of(FORMATS, 10)}) with date, product_id, price and "
            f"units, or name its columns under [columns] in pricing.toml.{skipped}"
        )
    facts = dict(zip(sources["label"], sources["facts"], strict=True))
    for ours, theirs in settings.columns.items():
        if not any(ours in each.headers for each in facts.values()):
            raise InputError(
                f'pricing.toml: [columns] {ours} = "{theirs}", but no file has that column. Correct or remove the line.'
                + did_you_mean(theirs, [name for each in facts.values() for name in each.unused])
            )
    if (own := settings.own_segment_column) and not any(own in each.headers for each in facts.values()):
        raise InputError(
            f'pricing.toml: [model] segment_by = "{own}", but no file in raw/ has that column.'
            + did_you_mean(own, [name for each in facts.values() for name in each.unused] + ["category", "store_id"])
        )
    for key in set(settings.input.start_dates) - {each.start_key for each in facts.values()}:
        raise InputError(
            f"pricing.toml: start_dates names '{key}', but no numbered log is called that.{did_you_mean(key, facts)}"
        )
    for name, message in _MUST_AGREE.items():
        labels = {getattr(each, name): label for label, each in facts.items() if getattr(each, name) is not None}
        if len(labels) > 1:
            (one, here), (other, there), *_ = labels.items()
            raise InputError(message.format(here, one, there, other))
