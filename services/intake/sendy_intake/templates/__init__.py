"""Templates: their versions and layouts, and the worker processes that render them."""
