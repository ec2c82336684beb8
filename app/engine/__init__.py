"""The durable run engine: scheduling, recorded steps, budgets, status and audit."""
