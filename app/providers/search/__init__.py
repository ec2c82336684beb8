"""The search provider base class, and the web and scholarly search providers."""
