"""Models of continuous sound, which take sliding windows and not events."""
