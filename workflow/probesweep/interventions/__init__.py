"""Changing a model's states, or reading its attention, to see what its own predictions depend on."""
