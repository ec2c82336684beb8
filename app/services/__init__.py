"""The service layer: the use cases behind the HTTP, MCP and CLI interfaces."""
