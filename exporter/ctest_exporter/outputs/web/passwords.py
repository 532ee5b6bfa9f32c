"""The `basic_auth_users` section."""

import base64
import hmac
import os
import re

import bcrypt

from ctest_exporter.errors import UserError
from ctest_exporter.outputs.web.turnstile import Turnstile

BCRYPT_HASH = re.compile(
    r"\$2[aby]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}"
)
BCRYPT_MAX_BYTES = 72  # it never looks further, and newer releases refuse more


class Passwords:
    def __init__(self, users: dict[str, str]) -> None:
        for user, hashed in users.items():
            if not BCRYPT_HASH.fullmatch(hashed):
                raise UserError(
                    f"basic_auth_users.{user} is not a bcrypt hash: "
                    "`htpasswd -nBC 10 USER` prints one after the colon"
                )
            if ":" in user:
                raise UserError(f"basic_auth_users.{user}: a user's name cannot hold a colon")
        self._hashes = {user.encode(): hashed.encode() for user, hashed in users.items()}
        # An unknown user is checked against the costliest hash, so that timing reveals no names.
        self._decoy = max(self._hashes.values(), key=lambda hashed: hashed[4:6])
        # Keyed digests of the credentials that were right: one for each user.
        self._accepted: set[bytes] = set()
        self._key = os.urandom(32)
        self._hashing = Turnstile()

    def accept(self, authorization: str) -> bool:
        scheme, _, encoded = authorization.strip().partition(" ")
        try:
            user, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
        except ValueError:
            return False
        if scheme.lower() != "basic" or not colon:
            return False
        password = password[:BCRYPT_MAX_BYTES]
        digest = hmac.digest(self._key, user + colon + password, "sha256")
        if digest in self._accepted:
            return True
        with self._hashing.turn():
            if digest in self._accepted:
                return True
            hashed = self._hashes.get(user, self._decoy)
            # bcrypt repeats a password with NULs between, so those would give it many spellings.
            matches = b"\0" not in password and bcrypt.checkpw(password, hashed)
            if matches and user in self._hashes:
                self._accepted.add(digest)
            return digest in self._accepted
