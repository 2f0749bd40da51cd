"""Exact leave-one-out from one decomposition."""
