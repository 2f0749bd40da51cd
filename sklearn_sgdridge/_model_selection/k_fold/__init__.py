"""Cross-validation on explicit splits."""
