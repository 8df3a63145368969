"""Reads the JSON body of an HTTP request into the typed request of its method.

Envoy's transcoder routes the call and prints the reply, but hands the body over unread. Its own reader drops
unknown members unseen, words its errors for protobuf's authors, and can take gigabytes for one request.
The protos are the only list of members: a new field needs no change here.
"""
