"""Alembic's entry point. `Catalog` hands it an open connection."""

from alembic import context

from sgplatform.catalog.catalog import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
