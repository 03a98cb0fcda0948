"""What the harness needs of Python and of the file system."""
