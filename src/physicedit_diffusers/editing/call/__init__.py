"""One call of the pipeline, in order: arguments, encoding, stepping, outputs."""
