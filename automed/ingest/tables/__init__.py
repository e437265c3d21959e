"""The cells of tables, in files or in memory, and what they mean."""
