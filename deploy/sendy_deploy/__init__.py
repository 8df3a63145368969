"""Running Sendy: its processes, their migrations, Envoy's config, and the local stack."""
