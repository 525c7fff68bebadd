"""Fitting the demand equation to logs."""
