"""The part of the pipeline that reads no label: views of each item, and how they are mixed."""
