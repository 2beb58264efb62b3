"""Scheduling and load shedding for many live calls."""
