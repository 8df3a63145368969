"""What the pages say about statuses and errors."""
