"""IFDNAMF, its variants and their shared layers."""
