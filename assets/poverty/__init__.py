"""From a survey to features, held-out predictions and a map."""
