"""Stands in for the server of Fission's Python image: server.py CODE FUNCTION_NAME."""

import importlib
import importlib.machinery
import os
import socket
import sys

from flask import Flask
from werkzeug.serving import make_server

code, function_name = sys.argv[1:]
module_name, _, name = (function_name or "main.main").rpartition(".")
socket.gethostname = lambda: os.environ["HOSTNAME"]

if os.path.isdir(code):
    sys.path.append(code)
    module = importlib.import_module(module_name or "main")
else:
    module = importlib.machinery.SourceFileLoader("mod", code).load_module()
handler = getattr(module, name)

app = Flask(__name__)
methods = ["GET", "POST", "PUT", "HEAD", "OPTIONS", "DELETE"]
app.add_url_rule("/", "root", handler, methods=methods)
app.add_url_rule("/<path:path>", "below", lambda path: handler(), methods=methods)

server = make_server("127.0.0.1", 0, app)
print(f"listening on 127.0.0.1:{server.port}", flush=True)
server.serve_forever()
