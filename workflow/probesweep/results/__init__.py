"""The tables of a results folder, and the statistics computed from them."""
