"""Adaptive filters: one recursion, which cancels a known noise and measures a channel."""
