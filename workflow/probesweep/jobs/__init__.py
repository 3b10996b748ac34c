"""What the commands behind Snakemake's rules do."""
