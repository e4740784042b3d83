"""Statistics, tables, figures and pages made from a sweep folder."""
