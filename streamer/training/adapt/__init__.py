"""Adaptation of a trained bundle to a user's own labels and recordings."""
