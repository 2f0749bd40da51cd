"""Streams that keep the sufficient statistics, and so are exact."""
