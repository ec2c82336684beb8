"""The three analyst agents, their scores and shared facts, and the vote."""
