"""The routes. Each module here is loaded, and registers its own with `@route`."""
