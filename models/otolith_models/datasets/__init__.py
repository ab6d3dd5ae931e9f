"""Labelled sound as users keep it: class folders, labels tables and annotated recordings."""
