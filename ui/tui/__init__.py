"""The technician's screen. It reads and writes the store, and holds no clinical rule."""
