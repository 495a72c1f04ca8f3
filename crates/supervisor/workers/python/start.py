"""Starts the worker, as a package whose name no user's module can have."""

import importlib
import os
import sys

folder = os.path.dirname(__file__)
sys.path[:] = [os.path.abspath(entry) for entry in sys.path if entry != folder]
package = type(sys)("0-console")
package.__path__ = [folder]
sys.modules[package.__name__] = package
importlib.import_module("0-console.modules").provide_client()

if __name__ == "__main__":
    importlib.import_module("0-console.worker").main()
else:
    # A process that `multiprocessing` spawns runs its parent's script under another name.
    importlib.import_module("0-console.modules").restore_aliases()
