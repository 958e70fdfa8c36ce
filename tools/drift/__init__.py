"""`retriage drift`: the last weeks against the bundle's reference and the site's own past."""
