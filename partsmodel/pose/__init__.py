"""Pose models, the estimator, metrics and drawing."""
