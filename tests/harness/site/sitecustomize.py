"""Loaded by every Python process that a test starts: log and refuse any connection outside this machine.

Sampling a process's sockets would miss an attempt that lasts a millisecond.
"""

import errno
import os
import sys

_LOCAL_HOSTS = ("", "localhost", "::1", os.uname().nodename)


def _refuse_external_address(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
    elif event == "socket.getaddrinfo":
        host, port = arguments[:2]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host or ""
    if host not in _LOCAL_HOSTS and not host.startswith("127."):
        with open(os.environ["REFUSED_ADDRESSES_FILE"], "a") as log:  # noqa: PTH123
            print(host, port or 0, file=log)
        raise ConnectionRefusedError(f"Tests must not contact {host}, which is outside this machine.")


def _hide_directory(directory):
    """Simulate a cluster node that does not mount `directory`."""
    real_stat = os.stat

    def stat(path, *arguments, **options):
        if str(path).startswith(directory):
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        return real_stat(path, *arguments, **options)

    os.stat = stat


sys.addaudithook(_refuse_external_address)
if "HIDDEN_DIRECTORY" in os.environ:
    _hide_directory(os.environ["HIDDEN_DIRECTORY"])
