"""Alembic's entry point. `Centre` runs it inside its own transaction whenever it opens the database."""

from alembic import context

from sync.server.tables import metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
