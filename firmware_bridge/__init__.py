"""From a camera to a `Capture`."""
