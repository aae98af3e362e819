"""SQL, in one module for each table."""
