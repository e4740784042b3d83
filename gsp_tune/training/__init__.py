"""From a configuration and its inputs to trained, validated models."""
