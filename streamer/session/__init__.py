"""A call and a chat: input in, events out, with no I/O and no wall clock."""
