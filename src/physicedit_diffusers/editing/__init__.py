"""One edit. This package imports nothing else of the project, because it travels to the Hub as one file."""
