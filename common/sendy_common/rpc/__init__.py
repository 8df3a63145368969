"""Serving and calling gRPC: who may call, how a request is read, and the process that serves it."""
