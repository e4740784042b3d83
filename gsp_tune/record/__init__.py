"""A sweep's folder, typed: what resuming, the report and MLflow all read."""
