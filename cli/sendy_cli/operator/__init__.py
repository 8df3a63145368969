"""The commands that only the operator can use."""
