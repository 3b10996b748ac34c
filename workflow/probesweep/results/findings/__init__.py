"""findings.parquet: every claim that the report makes, as a row with its verdict and its numbers."""
