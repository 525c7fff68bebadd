"""Time and peak memory of each feature, through each interface, and beside its peers."""
