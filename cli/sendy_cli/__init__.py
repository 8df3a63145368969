"""The `sendy` command."""
