"""Local embedding and reranking models, run by CTranslate2 in int8. Importing them loads no library."""
