"""Everything that may leave the device (data rule 3)."""

from device.outbound.describe import case_record, erasure_record

__all__ = ["case_record", "erasure_record"]
