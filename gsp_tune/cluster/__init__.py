"""Running jobs: on Ray's workers, or in this process."""
