"""Losses other than the squared error, as sequences of weighted ridge problems."""

from .huber import HuberOptions, HuberResult, solve_huber

__all__ = ["HuberOptions", "HuberResult", "solve_huber"]
