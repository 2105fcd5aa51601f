"""A run's folder: which one a command means, what it was begun with, and who may write to it."""
