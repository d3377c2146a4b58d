"""Clients of S3 stores. The S3 library is loaded only when one is made."""

from __future__ import annotations

import builtins
import datetime
import os
from typing import TYPE_CHECKING, NamedTuple

from . import _native, _paths

if TYPE_CHECKING:
    from . import _s3


class S3Entry(NamedTuple):
    """A line of a listing. A folder's URL ends in a slash, and it has no size, ETag or time."""

    url: str
    is_folder: bool
    size: int
    etag: str
    modified: datetime.datetime | None


class S3Client:
    """One store with its own endpoint and credentials. Pass it as `client=` to any function that takes a URL.

    What is not given comes from the variables and the AWS profile, as they are when the client is made. Any thread may
    use it, and so may a forked child. A pickle of it holds the keys that it was given.
    """

    __module__ = "headrace"

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        access_key: str | None = None,
        secret_key: str | None = None,
        session_token: str | None = None,
        region: str | None = None,
        profile: str | None = None,
    ) -> None:
        from . import _s3

        given = (endpoint, access_key, secret_key, session_token, region, profile)
        if not all(value is None or isinstance(value, str) for value in given):
            raise TypeError("the endpoint, the keys, the region and the profile must each be a str or None")
        keys = None
        if access_key and secret_key:
            keys = (access_key, secret_key, session_token or "")
        elif (access_key, secret_key, session_token) != (None, None, None):
            raise ValueError("credentials need both an access_key and a secret_key")
        self._keys, self._profile = keys, profile
        self._adopt(_s3.Client.create(endpoint, region, profile, keys))

    @classmethod
    def _of_environment(cls) -> S3Client:
        """The one that a call with no client would use now."""
        from . import _s3

        client = cls.__new__(cls)
        client._keys = client._profile = None
        client._adopt(_s3.Client.shared())
        return client

    def _adopt(self, native: _s3.Client) -> None:
        self._native = native
        self._store = native.store()

    @property
    def endpoint(self) -> str:
        """Without any password. Empty for AWS itself."""
        return _paths.printable(self._native.endpoint.encode())

    @property
    def region(self) -> str:
        return self._native.region

    def list(self, prefix: str, *, recursive: bool = True, timeout: float | None = None) -> builtins.list[S3Entry]:
        """Whatever begins with "s3://bucket/prefix", in the order of the keys.

        Unless `recursive`, what lies beyond the next slash is summed up as a folder.
        """
        rows = self._native.list(_paths.encode(prefix), recursive, _native.Options(timeout=timeout))
        return [
            S3Entry(os.fsdecode(url), is_folder, size, os.fsdecode(etag), None if is_folder else _time_of(seconds))
            for url, is_folder, size, etag, seconds in rows
        ]

    def remove(self, url: str, *, timeout: float | None = None) -> None:
        """Removes an object, after the writes to it that were started before. It is no error if there is none."""
        self._native.remove(_paths.encode(url), _native.Options(timeout=timeout))

    def _write_fenced(self, url: str, data: bytes) -> None:
        """If the store carries it out late, it cannot replace what has been written there meanwhile."""
        self._native.write_fenced(_paths.encode(url), data, _native.Options())

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return _restore, (self._native.endpoint, self.region, self._profile, self._keys)

    def __repr__(self) -> str:
        return f"<headrace.S3Client {self.endpoint or 'AWS'} in {self.region}>"


def _time_of(seconds: int) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)


def _restore(endpoint: str, region: str, profile: str | None, keys: tuple[str, str, str] | None) -> S3Client:
    if keys is not None:
        access, secret, token = keys
        return S3Client(
            endpoint, access_key=access, secret_key=secret, session_token=token, region=region, profile=profile
        )
    if profile is None:  # Thousands of unpickled files should share their connections.
        shared = S3Client._of_environment()
        if (shared._native.endpoint, shared.region) == (endpoint, region):
            return shared
    return S3Client(endpoint, region=region, profile=profile)


def store_of(client: S3Client | None) -> _native.Store | None:
    if client is None:
        return None
    if not isinstance(client, S3Client):
        raise TypeError(f"the client must be a headrace.S3Client, not a {type(client).__name__}")
    return client._store
