"""Wiring only: a folder for each subject, in which each asset names its inputs, calls a model and returns rows."""
