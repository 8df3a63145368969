"""A service's own Postgres database."""
