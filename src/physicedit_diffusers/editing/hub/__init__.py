"""Where a model comes from, and the forms in which it is stored."""
