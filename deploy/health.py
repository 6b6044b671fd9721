"""The container's health check. Fails unless the server is up on loopback: `health.py [PORT]`."""

import os
import posixpath
import sys
from http.client import HTTPConnection

port = int(sys.argv[1]) if sys.argv[1:] else 8501
base_path = os.environ.get("STREAMLIT_SERVER_BASE_URL_PATH", "")
connection = HTTPConnection("127.0.0.1", port, timeout=10)
connection.request("GET", posixpath.join("/", base_path, "_stcore/health"))
# The body is checked, because an unknown path returns the index page with status 200.
sys.exit(connection.getresponse().read() != b"ok")
