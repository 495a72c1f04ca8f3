"""Starts the local worker, as a package whose name no user's module can have."""

import importlib
import os
import sys

package = type(sys)("0-console")
package.__path__ = [os.path.dirname(__file__)]
sys.modules[package.__name__] = package
importlib.import_module("0-console.worker").serve()
