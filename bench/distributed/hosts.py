"""Test hosts: network namespaces of this machine, on a bridge of their own. They need root."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# mpiexec calls it in place of ssh, with the option -x, a host's address and a command.
LAUNCHER = """#!/bin/sh
host={prefix}${{2##*.}}
shift 2
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
"""


def ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True)


@contextlib.contextmanager
def mpiexec_on_hosts(mpiexec: Path, count: int) -> Iterator[list[str]]:
    """Gives the start of a command that puts a rank on each, which then talk through TCP."""
    prefix = f"infini{os.getpid()}-"
    names = [f"{prefix}{number}" for number in range(1, count + 1)]
    addresses = [f"10.99.0.{number}" for number in range(1, count + 1)]
    switch = f"{prefix}switch"
    with contextlib.ExitStack() as stack:
        for name in (switch, *names):
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
        ip("-n", switch, "link", "add", "bridge0", "up", "type", "bridge")
        for port, (name, address) in enumerate(zip(names, addresses, strict=True)):
            ip(
                "-n",
                switch,
                "link",
                "add",
                f"port{port}",
                "type",
                "veth",
                "peer",
                "eth0",
                "netns",
                name,
            )
            ip("-n", switch, "link", "set", f"port{port}", "master", "bridge0", "up")
            ip("-n", name, "address", "add", f"{address}/24", "dev", "eth0")
            for device in ("eth0", "lo"):
                ip("-n", name, "link", "set", device, "up")
        launcher = Path(stack.enter_context(tempfile.TemporaryDirectory()), "launcher")
        launcher.write_text(LAUNCHER.format(prefix=prefix))
        launcher.chmod(0o755)
        yield [
            *("ip", "netns", "exec", names[0], str(mpiexec), "-hosts", ",".join(addresses)),
            *("-launcher", "ssh", "-launcher-exec", str(launcher), "-localhost", addresses[0]),
            *("-genv", "MPIR_CVAR_NOLOCAL", "1", "-genv", "UCX_TLS", "tcp,self"),
        ]
