"""`python -m goldenkit`."""

from goldenkit.cli.main import main

main()
