"""The quantum RBF network as gate-level circuits (Shao, section II)."""
