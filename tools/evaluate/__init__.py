"""`retriage evaluate`: grade labelled images as the station would, and say how far to trust the results."""
