"""Passes over the tensors of other array API libraries."""
