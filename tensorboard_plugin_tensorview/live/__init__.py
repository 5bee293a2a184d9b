"""`tv.show`, and the server that it starts."""
