"""Training a model from a recipe: text, tokenizer, corpus, batches, objectives, and the loop that joins them."""

# The name of the file, in each checkpoint's folder, that holds its held-out losses.
HELD_OUT_FILE = "held_out_loss.json"
