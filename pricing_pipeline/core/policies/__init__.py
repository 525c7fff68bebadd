"""Pricing policies, all on one protocol."""
