"""The commands' parsing, summary and progress display."""
