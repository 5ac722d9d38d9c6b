"""Format results as text, JSON, HTML and export files."""
