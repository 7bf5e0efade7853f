"""What differs between providers. Budgets, retries, splitting and the store are written above."""
