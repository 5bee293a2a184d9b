"""Readers of files on disk, one module a format."""
