"""What two or more services need: serving, settings, storage, events, addresses and errors."""
