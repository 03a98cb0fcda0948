"""The sweep file: its schema, and reading it with helpful errors."""
