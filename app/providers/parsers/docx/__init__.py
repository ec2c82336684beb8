"""Parser for Word documents."""
