"""The estimators that choose alpha."""
