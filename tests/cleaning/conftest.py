from ingestion.stores import empty_store, project  # noqa: F401
