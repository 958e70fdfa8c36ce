"""Between the clinic and the centre."""
