"""Streams that take SGD steps, and keep a few numbers for each column."""
