"""An adapter that exposes research runs through OpenAI's Responses API."""
