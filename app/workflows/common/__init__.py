"""Components that both workflows use: source fetching, prompts, claim verification and report sections."""
