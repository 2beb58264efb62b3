"""What outlives a call: the history file, exports and reports."""
