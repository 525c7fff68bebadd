"""pricing.toml: its model, its reader and its commented template."""
