"""The research and debate workflows, which run on the engine's `Context`."""
