"""Labelled data, and the scoring of a model on it through the live path. It needs no torch."""
