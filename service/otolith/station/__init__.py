"""A running station: it listens to a source and keeps what it has to tell."""
