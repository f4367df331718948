"""`python -m otoptic_pipelines` is `otoptic-make`."""

from .main import main

main()
