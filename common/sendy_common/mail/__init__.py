"""Messages as bytes. Python's `email` package changes what it parses, so relayed mail never meets it."""
