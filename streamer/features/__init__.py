"""What one utterance sounds like, as numbers."""
