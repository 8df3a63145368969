"""The OpenAPI documents, made from the protos and from what Envoy adds to them on the wire.

Not gnostic's protoc plugin: it reads none of our options, so it leaves out enums, required members, 202 and the keys.
"""
