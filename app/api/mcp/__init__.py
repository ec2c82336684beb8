"""The Model Context Protocol (MCP) server and its tools."""
