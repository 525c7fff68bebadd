"""What changes that were not randomised really earned: tests in stores, and promotions."""
