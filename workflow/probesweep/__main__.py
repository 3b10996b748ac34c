"""`python -m probesweep`. Rules run this file by its path, which also works in a conda environment."""

import importlib.util
import sys
from pathlib import Path

if not __package__:
    # Putting the parent folder on the path would bring a whole other site-packages with it.
    spec = importlib.util.spec_from_file_location("probesweep", Path(__file__).with_name("__init__.py"))
    assert spec is not None
    assert spec.loader is not None
    sys.modules["probesweep"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["probesweep"])

from probesweep.cli import main

sys.exit(main())
