"""The public functions. The Snakefile imports this package too, so heavy libraries are imported on first call."""
