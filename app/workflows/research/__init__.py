"""The research workflow, which answers a question with a cited report."""
