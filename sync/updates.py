"""Downloads the bundle that the centre offers. `device.bundles` decides whether it is any good."""

from device import bundles
from device.bundle_archive import MAX_BYTES
from device.errors import DeviceError
from device.home import Home
from firmware_bridge import disk
from models.errors import ModelError
from sync.envelopes import Offer
from sync.errors import SyncError
from sync.link import Link
from sync.transport import Transport


def fetch_more(home: Home, link: Link, transport: Transport, offer: Offer | None, notes: list[str]) -> bool:
    """Fetch one more piece, or install the whole. False when there is nothing to do."""
    if offer is None or offer.issued <= bundles.state(home).issued or offer.size > MAX_BYTES:
        return False
    part = home.root / f"{offer.sha256}.download"
    for stale in set(home.root.glob("*.download")) - {part}:
        stale.unlink()
    try:
        with part.open("ab") as file:
            if file.tell() < offer.size:
                file.write(transport.download(offer.sha256, file.tell()))
                return True
        if disk.sha256(part) != offer.sha256:
            part.unlink()
            raise SyncError("The model update arrived damaged, and will be fetched again.")
    except OSError as error:
        raise SyncError(f"Cannot store the model update: {error.strerror}.") from error
    try:
        bundles.install(home, part, link.welcome.public_key)
    except (DeviceError, ModelError) as error:
        if isinstance(error.__cause__, OSError):  # a full disk is not the bundle's fault
            raise SyncError(str(error)) from error
        bundles.refuse(home, offer.issued, str(error))
    part.unlink()
    notes += bundles.notices(home) or [f"Installed model update {offer.version}."]
    return True
