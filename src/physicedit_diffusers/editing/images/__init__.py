"""Reading photos and choosing their sizes."""
