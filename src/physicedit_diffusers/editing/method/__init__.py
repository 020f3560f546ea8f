"""The paper: reasoning, transition queries, the condition that they make, and sampling."""
