"""One module a framework, loaded only once the program has imported that framework."""
