"""From the files that people save to typed rows, each with its line number."""
