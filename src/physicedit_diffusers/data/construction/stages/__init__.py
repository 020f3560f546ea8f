"""The stages, each of which computes one stored result for each clip."""
