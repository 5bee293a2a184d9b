"""Runs, names and steps, kept up to date with the files."""
