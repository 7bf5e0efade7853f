"""Where circuits run: the simulator, or a device."""
