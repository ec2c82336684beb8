"""Checks that the cited passages support a claim's numbers, dates, quotations and named entities."""
