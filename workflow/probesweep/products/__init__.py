"""One module for each kind of stored result. product.py says what each declares, and registry.py lists them."""
