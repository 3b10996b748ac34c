"""The store: where each file lives, and its format."""
