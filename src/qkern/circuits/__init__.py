"""The batched circuit description, and its rewriting and drawing."""
