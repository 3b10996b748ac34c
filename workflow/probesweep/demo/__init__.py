"""The demo: a synthetic grammar, and a small model trained on it."""
