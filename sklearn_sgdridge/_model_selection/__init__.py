"""The choice of alpha: grids, folds, paths and scores."""
