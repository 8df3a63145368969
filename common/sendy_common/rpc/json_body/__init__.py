"""Reads the JSON body of an HTTP request into the typed request of its method.

Envoy's transcoder routes the call and prints the reply, but hands the body over unread. Its own reader drops
unknown members unseen, words its errors for protobuf's authors, and can take gigabytes for one request.
Nor is it decoded whole for `ParseDict`: 39 MB of `[{},{},…]` then takes 950 MB, and stops the process for 1.7 s.
The protos are the only list of members: a new field needs no change here.
"""
