"""A private certificate authority, for a centre that has no public name."""

import ipaddress
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from device import files
from sync.errors import SyncError

Key = ec.EllipticCurvePrivateKey
AUTHORITY = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Retriage centre authority")])
PEM = serialization.Encoding.PEM
DAYS = 820  # Apple's systems accept no more than 825 in all


def issue(folder: Path, hosts: Sequence[str]) -> None:
    """Write `server.pem` and `server.key`. `ca.pem` is made once, so that renewing needs no new enrolment."""
    names = x509.SubjectAlternativeName([_name(host) for host in hosts])
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / "ca.pem").exists():
        key = _new_key(folder / "ca.key")
        usage = x509.KeyUsage(
            False, False, False, False, False, True, True, False, False
        )  # signs certificates and lists
        builder = _builder(AUTHORITY, key, key, 20 * 365).add_extension(x509.BasicConstraints(True, 0), True)
        files.write(folder / "ca.pem", builder.add_extension(usage, True).sign(key, hashes.SHA256()).public_bytes(PEM))
    try:
        signer = serialization.load_pem_private_key((folder / "ca.key").read_bytes(), None)
    except (OSError, ValueError) as error:
        raise SyncError(f"Put the authority's key back at {folder / 'ca.key'} first.") from error
    assert isinstance(signer, Key)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Retriage centre")])
    builder = _builder(subject, _new_key(folder / "server.key"), signer, DAYS).add_extension(names, False)
    builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
    files.write(folder / "server.pem", builder.sign(signer, hashes.SHA256()).public_bytes(PEM))


def _builder(subject: x509.Name, key: Key, signer: Key, days: int) -> x509.CertificateBuilder:
    start = datetime.now(timezone.utc) - timedelta(days=2)
    return (
        x509.CertificateBuilder(
            AUTHORITY, subject, key.public_key(), x509.random_serial_number(), start, start + timedelta(days)
        )
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
    )


def _new_key(path: Path) -> Key:
    key = ec.generate_private_key(ec.SECP256R1())
    files.write(path, key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return key


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not host.replace(".", "").replace("-", "").isalnum():
            raise SyncError(f"{host} is not a host name or an IP address. Leave out https:// and the port.") from None
        return x509.DNSName(host.encode("idna").decode())
