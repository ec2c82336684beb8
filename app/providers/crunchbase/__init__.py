"""Company data from Crunchbase."""
