"""Report drafts, the renderers of report trees, and the converter for the Markdown of 0.1.0."""
