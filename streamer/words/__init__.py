"""What is said: transcripts, masking, and the text encoder."""
