"""The workflow's steps as functions, for notebooks. Imports wait for a call: the Snakefile loads this too."""
