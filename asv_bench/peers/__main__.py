"""Run the call that is pickled in the given file, and replace it with the pickled result."""

import importlib
import pickle
import sys
from pathlib import Path

path = Path(sys.argv[1])
module_name, function_name, arguments = pickle.loads(path.read_bytes())
function = getattr(importlib.import_module(f"{__package__}.{module_name}"), function_name)
path.write_bytes(pickle.dumps(function(*arguments)))
