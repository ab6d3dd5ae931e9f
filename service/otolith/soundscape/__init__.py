"""The levels of recordings: interval by interval, as percentiles, and as a picture."""
