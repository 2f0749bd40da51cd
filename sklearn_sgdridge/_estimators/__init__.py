"""scikit-learn's contract: parameters, callbacks and saved formats. No arithmetic."""
