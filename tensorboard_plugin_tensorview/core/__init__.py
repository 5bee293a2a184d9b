"""Tensors, selections, nests and ranged reads: what every other layer is built on."""
