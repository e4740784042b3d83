"""Ray: connecting to it, and running jobs on its workers."""
