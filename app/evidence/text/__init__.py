"""Text primitives: tokenizer, sentence boundaries, word lists, block parsing and markup removal."""
