"""Kernels: Python that builds the steps of each kind of layer, once for every target."""
