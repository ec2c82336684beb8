"""Detection of contradictory numeric values, across sources and between a claim and its sources."""
