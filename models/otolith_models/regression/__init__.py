"""Numbers instead of labels: range, speed or loudness from a clip."""
