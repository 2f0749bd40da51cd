"""Compiled passes over contiguous arrays."""
