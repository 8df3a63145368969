"""What is encrypted or signed under SENDY_SECRET_KEY."""
