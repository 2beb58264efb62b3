"""From samples to utterances: sources, resampling, voice activity and segmenting."""
