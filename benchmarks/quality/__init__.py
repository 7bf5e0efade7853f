"""Each module here has `main()`, which prints tables of seeded scores."""
