"""Building a dataset from generated or filmed clips (section 3.2 of the paper)."""
