"""Models: finding, downloading and running checkpoints."""
