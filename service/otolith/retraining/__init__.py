"""From people's reviews to a new model at work in a running station."""
