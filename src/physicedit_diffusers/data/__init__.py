"""PhysicTran38K: its taxonomy and row schema, and the code that converts, builds and opens such datasets."""
