"""Each account's balance: billing grants credits, a job takes one, and a job that fails gives it back."""
