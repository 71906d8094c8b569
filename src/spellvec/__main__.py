"""`python -m spellvec`."""

from spellvec.cli.main import main

main()
