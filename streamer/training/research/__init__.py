"""Experiments with the paper's DialogueRNN on any features. They make no bundle."""
