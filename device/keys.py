"""The station's secret, and the names derived from it (data rules 2 and 3)."""

import hmac
import secrets
from dataclasses import dataclass, field

from device import files
from device.errors import DeviceError
from device.home import Home

_LENGTH = 32


@dataclass(frozen=True)
class Keys:
    secret: bytes = field(repr=False)

    @classmethod
    def load(cls, home: Home, create: bool = False) -> "Keys":
        path = home.keys / "station.key"
        if create and not path.exists():
            files.write(path, secrets.token_bytes(_LENGTH))
        secret = path.read_bytes() if path.is_file() else b""
        if len(secret) != _LENGTH:
            raise DeviceError(f"The station's key {path} is missing or damaged. Run `retriage restore` on a backup.")
        return cls(secret)

    def pseudonym(self, patient_key: str) -> str:
        return self._name("patient", patient_key)

    def capture_id(self, digest: str, series: int) -> str:
        return self._name("capture", f"{digest}:{series}")

    def _name(self, purpose: str, text: str) -> str:
        return hmac.digest(self.secret, f"{purpose}:{text}".encode(), "sha256")[:16].hex()


def random_id() -> str:
    return secrets.token_hex(16)
