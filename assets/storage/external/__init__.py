"""The user's own databases, through SQLAlchemy."""
