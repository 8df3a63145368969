"""Packaging, deploying and operating Sendy."""
