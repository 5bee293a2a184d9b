"""Reading pickles without running them: `machine` parses one into inert data, and `describer` makes that a nest."""
