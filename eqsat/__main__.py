import sys

from eqsat.cli.main import main

sys.exit(main())
