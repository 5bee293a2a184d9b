"""JSON, printed arrays and exports."""
