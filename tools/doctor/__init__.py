"""`retriage doctor`: whether this box can be trusted with today's patients."""
