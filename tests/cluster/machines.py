"""Machines made of Linux namespaces, each with its own network, processes, name and disk."""

import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
ADDRESSES = {
    name: f"10.77.0.{number}" for number, name in enumerate(("services", "head", "worker-1", "worker-2", "laptop"), 10)
}
HOME = "/mnt/home"

# The disk appears as /mnt, with /tmp on it. Programs that are installed under the real /tmp stay visible.
_BOOT = """
set -e
hostname "$1"; mount --bind "$2" /mnt; shift 2
for kept in "$@"; do mkdir -p "/mnt$kept"; mount --bind -o ro "$kept" "/mnt$kept"; done
mount --rbind /mnt/tmp /tmp; mount --bind /mnt/hosts /etc/hosts; mount -t tmpfs shm /dev/shm
mount -o remount,bind,ro /
ip link set lo up
echo ready; sleep infinity & wait
"""
_links = count()


def until(condition, what, seconds=300, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Waited in vain for {what}"
        time.sleep(pause)
    return found


def make_network():
    """A switch with no way out. The tests themselves are plugged into it too."""
    for line in ("link set lo up", "link add lan type bridge", "addr add 10.77.0.1/24 dev lan", "link set lan up"):
        subprocess.run(["ip", *line.split()], check=True)
    # A bridge otherwise takes the address of a port, and loses it with that machine.
    subprocess.run(["ip", "link", "set", "lan", "address", "02:00:00:00:00:01"], check=True)


class Program:
    """A command that runs on a machine, with its output in a file."""

    def __init__(self, line, log, environment):
        self.log = log
        with log.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.process = subprocess.Popen(line, env=environment, start_new_session=True, **streams)

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    @property
    def is_running(self):
        return self.process.poll() is None

    def while_running(self, condition, what, **options):
        def met():
            ended = not self.is_running
            found = condition()
            assert found or not ended, f"It ended before {what}:\n{self.output[-4000:]}"
            return found

        return until(met, f"{what} ({self.log})", **options)

    def wait_for(self, text):
        self.while_running(lambda: text in self.output, f"'{text}'")

    def finish(self, status=0):
        until(lambda: not self.is_running, f"the end of {self.log}", seconds=600)
        assert self.process.returncode == status, self.output[-6000:]
        return self.output

    def kill(self):
        if self.is_running:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Machine:
    def __init__(self, name, folder):
        self.name, self.address, self.disk = name, ADDRESSES[name], folder / name
        self.home, self.logs, self.is_on = self.disk / "home", folder / "logs", False
        for made in (self.home, self.disk / "tmp", self.logs):
            made.mkdir(parents=True, exist_ok=True)
        hosts = {"localhost": "127.0.0.1"} | ADDRESSES
        (self.disk / "hosts").write_text("".join(f"{address} {host}\n" for host, address in hosts.items()))

    def boot(self):
        programs = {REPOSITORY, Path(sys.prefix), Path(shutil.which("weed")).resolve().parents[1]}
        kept = sorted(str(folder) for folder in programs if folder.is_relative_to("/tmp"))
        line = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--mount-proc", "--kill-child"]
        line += ["bash", "-c", _BOOT, "boot", self.name, self.disk, *kept]
        self._power = subprocess.Popen(line, stdout=subprocess.PIPE, text=True)
        assert self._power.stdout.readline() == "ready\n"
        self._init = subprocess.check_output(["pgrep", "-P", str(self._power.pid)], text=True).strip()
        self._link, card = f"port{next(_links)}", f"02:00:00:00:00:{self.address[-2:]}"
        cable = f"link add {self._link} up master lan type veth peer name eth0 address {card} netns {self._init}"
        subprocess.run(["ip", *cable.split()], check=True)
        self.is_on = True
        self.run("sh", "-c", f"ip addr add {self.address}/24 dev eth0 && ip link set eth0 up")

    def power_off(self):
        """Every process dies at once. The disk stays."""
        if self.is_on:
            os.kill(int(self._init), signal.SIGKILL)
            self._power.communicate()
            self.is_on = False

    def start(self, *line, **variables):
        name = f"{next(_links):03}-{self.name}-{Path(line[0]).stem}.log"
        environment = {"HOME": HOME, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "LANG": "C.UTF-8"}
        environment |= {"PYTHONPATH": str(REPOSITORY), "PYTHONUNBUFFERED": "1", "HF_HUB_OFFLINE": "1"}
        entry = [*self.entry, "env", f"--chdir={HOME}"]
        return Program([*entry, *map(str, line)], self.logs / name, environment | variables)

    def run(self, *line, status=0, **variables):
        return self.start(*line, **variables).finish(status)

    @property
    def entry(self):
        return ["nsenter", f"--target={self._init}", "--net", "--mount", "--uts", "--ipc", "--pid"]

    @property
    def bytes_received(self):
        lines = Path(f"/proc/{self._init}/net/dev").read_text().splitlines()
        return next(int(line.partition(":")[2].split()[0]) for line in lines if "eth0:" in line)

    def listening(self):
        """The TCP ports that other machines can reach."""
        addresses = [line.split()[3] for line in self.run("ss", "-Hltn").splitlines()]
        return {
            int(one.rpartition(":")[2]) for one in addresses if not one.startswith(("127.", "[::1]", "[::ffff:127."))
        }
