"""What the raylet starts in place of a worker: it has the fork server fork one, and lives as long.

Run as a plain script without `site`, so it imports next to nothing.
"""

import marshal
import os
import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(sys.argv[1])
        server.sendall(marshal.dumps((sys.argv[2:], dict(os.environ))))
        server.shutdown(socket.SHUT_WR)
        server.recv(1)
