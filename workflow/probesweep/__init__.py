"""What a language model knows, in which layer, and from when in its training."""

__version__ = "0.1.0"
