"""What the Dagster UI shows of a table."""

from collections.abc import Mapping

import dagster as dg
import pandas as pd
import pandera.pandas as pa

from pricing_pipeline.warehouse.store import sql_type

PREVIEW_ROWS = 10


def schema_metadata(schema: pa.DataFrameSchema, copied_from: str | None = None) -> dict[str, object]:
    """`copied_from` is the asset whose columns of the same names these come from."""
    columns = [
        dg.TableColumn(name, sql_type(column), column.description, dg.TableColumnConstraints(nullable=column.nullable))
        for name, column in schema.columns.items()
    ]
    metadata: dict[str, object] = {
        "dagster/column_schema": dg.TableSchema(columns),
        "dagster/table_name": schema.name,
    }
    if copied_from:
        origins = {name: [dg.TableColumnDep(dg.AssetKey(copied_from), name)] for name in schema.columns}
        metadata["dagster/column_lineage"] = dg.TableColumnLineage(origins)
    return metadata


def table_value(frame: pd.DataFrame) -> dg.TableMetadataValue:
    """A table and not Markdown, so that names from users' files stay text."""
    frame = frame.assign(**{name: frame[name].dt.strftime("%Y-%m-%d") for name in frame.select_dtypes("datetime")})
    records: list[Mapping[str, object]] = frame.astype(object).where(frame.notna(), None).to_dict("records")
    schema = dg.TableSchema([dg.TableColumn(name) for name in frame.columns])
    return dg.MetadataValue.table([dg.TableRecord(record) for record in records], schema)  # type: ignore[arg-type]
