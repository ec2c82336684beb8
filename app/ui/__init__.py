"""The browser application and the routes that serve it."""
