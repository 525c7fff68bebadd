"""The `pricing` command."""

from pricing_pipeline.cli.commands import main

__all__ = ["main"]
