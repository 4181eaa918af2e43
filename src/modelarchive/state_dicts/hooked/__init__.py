"""Gives a state dict to module hooks, a layer at a time.

A state dict has an old layer's tensors, but neither its class nor its attributes. Those are taken
from the model that was built. Each way of filling them in is a reading, and the keys and shapes
that the model expects decide among the readings.
"""
