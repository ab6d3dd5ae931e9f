"""Samples in, events out: see detector.py for the way of a sample."""
