"""`python -m tf_entropy_lite` is the `tf-entropy` command."""

import sys

from tf_entropy_lite._archives.command import main

sys.exit(main())
