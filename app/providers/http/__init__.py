"""The HTTP client, the URL parser and the SSRF check."""
