"""Test hosts: each has its own network, processes and mounts, and no route to anything real."""

import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

# Run in place of `ray`. RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 keeps every Ray process from looking up
# its address against a public DNS server, but `ray start` then refuses to form a cluster.
RAY = """
import sys
from ray._private import ray_constants, services
from ray.scripts.scripts import main
own = sys.argv.pop(1)
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda address=None: own
main()
"""
_UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def require_namespaces():
    probe = [*_UNSHARE, "sh", "-c", "ip link add one type veth peer name two && command -v nsenter"]
    try:
        subprocess.run(probe, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("network namespaces need root, unshare, nsenter and ip")


class Host:
    def __init__(self, address, home):
        self.address = address
        home.mkdir()
        # With this file, Ray's dashboard process does not probe the clouds' metadata addresses.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | {
            "HOME": str(home),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        # Its first process reaps orphans, and takes every other one with it when it is killed.
        reaper = "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); signal.pause()"
        self.holder = subprocess.Popen([*_UNSHARE, sys.executable, "-c", reaper])
        wait_until(lambda: any(reaper in " ".join(c.cmdline()[:3]) for c in self._children()))
        self.pid = self._children()[0].pid
        self.shell("ip link set lo up")

    def _children(self):
        return psutil.Process(self.holder.pid).children()

    def start(self, *command, cwd="/", **options):
        enter = ["nsenter", "-t", str(self.pid), "--net", "--pid", "--mount", "env", "-C", cwd]
        return subprocess.Popen([*map(str, (*enter, *command))], env=self.environment, **options)

    def shell(self, line):
        process = self.start("sh", "-ec", line, stdout=subprocess.PIPE, text=True)
        output, _ = process.communicate(timeout=60)
        assert process.returncode == 0, line
        return output

    def connect(self, other):
        self.shell("echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6 || true")
        other.shell("echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6 || true")
        link = f"ip link add wire netns {self.pid} type veth peer name wire netns {other.pid}"
        subprocess.run(link.split(), check=True)
        for host in (self, other):
            host.shell(f"ip address add {host.address}/24 dev wire; ip link set wire up")

    def hide(self, *folders):
        """Cover the folders with empty ones, but keep Python's environment if it is inside."""
        python = shlex.quote(sys.prefix)
        self.shell(f"mount --rbind {python} /mnt")
        for folder in map(shlex.quote, map(str, folders)):
            self.shell(f"if [ -d {folder} ]; then mount -t tmpfs none {folder}; fi")
        self.shell(f"mkdir -p {python}; mount --rbind /mnt {python}")

    def ray(self, *arguments, **options):
        return self.start(sys.executable, "-c", RAY, self.address, *arguments, **options)

    def crash(self):
        """Kill its daemons, but keep its network: the other end of the wire would go with that."""
        for process in psutil.Process(self.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def kill(self):
        if self.holder.poll() is None:
            psutil.Process(self.pid).kill()
            self.holder.wait()
