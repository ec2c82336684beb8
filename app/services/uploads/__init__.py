"""The stages of an upload: parsing, storing the originals, and merging into a collection."""
