"""The sandbox's stand-in for Qwen-Image-Edit: the same classes, small, and trained from nothing."""
