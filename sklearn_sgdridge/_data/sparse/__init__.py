"""Compiled passes over CSR matrices."""
