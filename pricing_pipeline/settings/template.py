"""The commented pricing.toml that a new project starts with."""

import json
from importlib.resources import files

_EXAMPLE_COLUMNS = '# date = "week_start"\n# product_id = "sku"\n'


def settings_template(columns: dict[str, str] | None = None) -> str:
    template = files(__package__).joinpath("template.toml").read_text(encoding="utf-8")
    # A JSON string is also a TOML string.
    mapping = "".join(
        f"{ours} = {json.dumps(theirs, ensure_ascii=False)}\n" for ours, theirs in (columns or {}).items()
    )
    return template.replace(_EXAMPLE_COLUMNS, mapping or _EXAMPLE_COLUMNS)
