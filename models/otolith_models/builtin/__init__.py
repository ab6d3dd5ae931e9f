"""The built-in model and the recipe that makes it."""
