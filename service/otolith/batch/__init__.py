"""Recordings in bulk: cut into tasks, searched by workers, and handed to sinks in order."""
