"""Edits of files: job lists, running them, and writing results."""
