import sys

from midge_desktop.cli import main

sys.exit(main())
