"""How well a model names labelled sound."""
