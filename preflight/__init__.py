"""What `earthtally check` says of a study: how each input was understood, and how long the run may take."""
