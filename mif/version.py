# MERGED mif/version.py

__version__ = "0.2.0"
