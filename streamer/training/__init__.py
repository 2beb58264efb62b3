"""Training and export. Only this package imports torch; it needs the `train` extra."""
