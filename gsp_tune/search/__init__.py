"""Search spaces, and running them with Optuna on Ray Tune."""
