"""HTTP and MCP interfaces: validate the request, call a service, serialize the response."""
