"""The commands for an account's own work."""
