"""Newton's method, information matrices, links and normal integrals, on arrays only."""
