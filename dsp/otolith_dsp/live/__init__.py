"""A stream as it runs, made fit for eyes and ears."""
