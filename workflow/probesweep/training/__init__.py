"""Training a model from a recipe: text, tokenizer, corpus, batches, objectives, and the loop that joins them."""

# In each checkpoint's folder.
HELD_OUT_FILE = "held_out_loss.json"
