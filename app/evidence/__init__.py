"""Text analysis: chunking, indexing, retrieval, quote selection and claim checks."""
