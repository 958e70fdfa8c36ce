"""`python -m ui` is `retriage`."""

from ui.cli import main

if __name__ == "__main__":
    main()
