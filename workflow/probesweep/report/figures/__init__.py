"""The figures of a results folder. drawing.py lists them all."""
