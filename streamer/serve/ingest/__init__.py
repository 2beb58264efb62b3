"""The ways in. Each protocol is a state machine with no I/O: messages in, actions out."""
