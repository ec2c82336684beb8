"""The LLM client and the tokenizer."""
