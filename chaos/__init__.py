"""Sends mail through a real stack while breaking it at random, then checks that nothing was lost."""
