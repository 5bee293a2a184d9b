"""Whole-tensor jobs, as folds over chunks."""
