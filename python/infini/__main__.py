import sys

from infini.cli import main

sys.exit(main())
