"""The steps of the first run. Each can be opened again from the command palette."""
