from mif.cli import run

# MERGED mif/__main__.py


run()
