"""One page for one or several runs."""
