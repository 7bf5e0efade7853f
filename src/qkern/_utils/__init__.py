"""Settings, threads, progress, files and checks that every layer uses."""
