"""Dense statevectors: fused layers, vectorised loops, Gram tiles and the adjoint gradient."""
