"""Stochastic gradient descent, at a numeric or an automatic rate."""
