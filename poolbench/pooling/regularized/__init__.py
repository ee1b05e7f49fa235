"""Regularized pooling: the layer, its reference, and its CPU and GPU kernels."""
