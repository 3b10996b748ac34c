"""What a layer's vectors are like, beside what a probe reads from them. Each is run and stored as a cell is."""
