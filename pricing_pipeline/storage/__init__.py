"""DuckDB storage: a private working database, and the snapshot that analysts read."""
