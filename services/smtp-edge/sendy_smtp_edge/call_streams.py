"""Repeats a call over gRPC streams that stay open for a moment. Plain calls cost one SMTP connection 12% of its rate.

A stream carries one request at a time, as a kept-alive HTTP connection does.
"""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Generic, Protocol, TypeVar, cast

import grpc

from sendy_common.errors import unavailable

Request = TypeVar("Request")
Reply = TypeVar("Reply")
_Request_contra = TypeVar("_Request_contra", contravariant=True)
_Reply_co = TypeVar("_Reply_co", covariant=True)

# Short, since a stream stays with one replica, and a replica that is stopping waits for its streams.
STREAM_SECONDS = 1


class Call(Protocol[_Request_contra, _Reply_co]):
    def __call__(self, request: _Request_contra, /, *, timeout: float) -> Awaitable[_Reply_co]: ...


class StreamedCall(Generic[Request, Reply]):
    def __init__(self, streaming: "grpc.aio.StreamStreamMultiCallable[Request, Reply]", token: str) -> None:
        self._streaming = streaming
        self._metadata = (("authorization", f"Bearer {token}"),)
        self._current: set[grpc.aio.StreamStreamCall[Request, Reply]] = set()
        self._idle: set[grpc.aio.StreamStreamCall[Request, Reply]] = set()

    async def __call__(self, request: Request, /, *, timeout: float) -> Reply:
        stream = self._take(timeout)
        try:
            async with asyncio.timeout(timeout):
                with suppress(asyncio.InvalidStateError):  # it has ended, and reading says why
                    await stream.write(request)
                reply = await stream.read()
            if reply is grpc.aio.EOF:
                raise unavailable("A service ended its stream early")
        except BaseException as error:
            stream.cancel()
            if isinstance(error, TimeoutError):
                raise unavailable("A service is not answering") from None
            raise
        if stream in self._current:
            self._idle.add(stream)
        else:
            stream.cancel()
        return cast("Reply", reply)

    def _take(self, timeout: float) -> "grpc.aio.StreamStreamCall[Request, Reply]":
        while self._idle:
            if not (stream := self._idle.pop()).done():
                return stream
        stream = self._streaming(metadata=self._metadata, timeout=STREAM_SECONDS + timeout)
        self._current.add(stream)
        asyncio.get_running_loop().call_later(STREAM_SECONDS, self._retire, stream)
        return stream

    def _retire(self, stream: "grpc.aio.StreamStreamCall[Request, Reply]") -> None:
        self._current.remove(stream)
        if stream in self._idle:
            self._idle.remove(stream)
            stream.cancel()
