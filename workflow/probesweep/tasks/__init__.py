"""Tasks: labelled texts from the catalogue or from a user's file."""
