"""What the person on call does to jobs: resending one, and canceling, retrying or resending many."""
