from hypothesis import settings

# The first example may wait for Numba to compile, so there is no deadline.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
