"""Who is speaking: speaker embeddings, online diarization, enrolment and roles."""
