"""A simulated shop with a known answer."""
