"""The OpenAPI documents, made from the protos and from what Envoy adds to them on the wire."""
