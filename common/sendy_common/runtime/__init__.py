"""What every process has: settings, logs and background loops."""
