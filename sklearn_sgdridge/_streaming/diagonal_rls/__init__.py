"""Wide streams: recursive least squares with a diagonal curvature."""
