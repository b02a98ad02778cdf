"""DeBERTa-v3's forward pass over pairs laid end to end, with no padding to a common length.

The relative-position keys and queries depend on no input. They are projected once and laid out by distance,
so each position term is a product and a change of stride, with no gather. Queries, keys and values take one
product, and the last layer computes only each pair's first token.
"""
