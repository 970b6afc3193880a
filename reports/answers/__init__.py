"""What a study found, in words that need no statistics."""
