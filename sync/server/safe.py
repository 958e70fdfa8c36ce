"""What the centre keeps out of its database, so that a leaked backup cannot sign and a restored one cannot forget."""

from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from device import files
from sync.envelopes import sha256
from sync.errors import SyncError


@dataclass(frozen=True)
class Safe:
    folder: Path

    def new_signing_key(self) -> bytes:
        """Returns its public half."""
        key = Ed25519PrivateKey.generate()
        public = key.public_key().public_bytes_raw()
        self._write(self._key_path(public.hex()), key.private_bytes_raw())
        return public

    def signing_key(self, public: str) -> Ed25519PrivateKey:
        path = self._key_path(public)
        try:
            key = Ed25519PrivateKey.from_private_bytes(path.read_bytes())
        except (OSError, ValueError):
            key = None
        if key is None or key.public_key().public_bytes_raw().hex() != public:
            raise SyncError(f"Put the signing key back at {path}. If it is lost, run `retriage server new-key`.")
        return key

    def revoke(self, credential: str) -> None:
        """`credential` is the stored hash of a token, a code or a password, or a public key."""
        self._write(self._revoked_path(credential), b"")

    def is_revoked(self, credential: str) -> bool:
        return self._revoked_path(credential).exists()

    def _key_path(self, public: str) -> Path:
        return self.folder / f"signing-{public[:16]}.key"

    def _revoked_path(self, credential: str) -> Path:
        return self.folder / "revoked" / sha256(credential)

    def _write(self, path: Path, content: bytes) -> None:
        try:
            for folder in (self.folder, path.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SyncError(f"Cannot make {path.parent}: {error.strerror}. Set RETRIAGE_HOME.") from error
        files.write(path, content)
