"""The pandera schema of every table, and validation against them."""
