"""A sweep folder, mirrored to MLflow."""
