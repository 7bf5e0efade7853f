"""Fitting a kernel's bandwidths and angles to a target."""
