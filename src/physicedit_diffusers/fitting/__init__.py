"""Fitting a model to a machine: what both have, the recipe that follows, and loading by it."""
