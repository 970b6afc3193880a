"""The assets, one module per subject, and the shared mechanism that plans, runs and writes them."""
