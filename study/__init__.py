"""The study file: a module of sections for each subject, and `file.py`, which reads and checks it."""
