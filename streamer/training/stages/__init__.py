"""The training stages that make the shipped models from recipes. `pipeline` makes a bundle."""
