"""Request and response schemas. Class names, fields and docstrings are published in the OpenAPI document."""
