"""Sendy on three hosts, each in namespaces of its own, and the faults that whole hosts have."""
