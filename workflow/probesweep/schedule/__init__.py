"""Finding what a study lacks, packing it into jobs, and launching those."""
