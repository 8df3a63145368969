"""Members, operators and named admin keys, and the sign-ins to the consoles."""
