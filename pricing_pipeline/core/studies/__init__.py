"""Questions put to the fitted model: which fit to believe, which policy wins, what if we are wrong."""
