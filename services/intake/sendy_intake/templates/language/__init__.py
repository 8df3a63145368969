"""The values, operators and filters of Sendy's Liquid. The library parses templates and runs their tags."""
