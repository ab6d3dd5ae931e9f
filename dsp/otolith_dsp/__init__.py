"""Audio in, events and features out."""
