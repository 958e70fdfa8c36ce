"""The centre: the API that devices sync with, and the pages on which specialists answer them."""
