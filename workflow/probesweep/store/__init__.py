"""The store: where each file lives, and how it is written and read."""
