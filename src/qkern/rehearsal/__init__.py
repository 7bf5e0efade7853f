"""What a device will give, for a budget."""
