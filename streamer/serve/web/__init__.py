"""The routes that people and programs watch, and the dashboard."""
