"""A small PhysicEdit that knows only simulated scenes, and everything that makes it."""
