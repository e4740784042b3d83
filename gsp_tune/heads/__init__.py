"""The classifiers that sit on the mixed views, a file for each."""
