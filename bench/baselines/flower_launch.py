"""Starts a server and a process for each client on one of Flower's runtimes, and waits for the model."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from work_folder import FOLDER, RESULT, SETTINGS

HERE = Path(__file__).parent
CLIENT_NUMBERS = range(1, SETTINGS["clients"] + 1)
PROJECT = """
[project]
name = "bench"
version = "1.0.0"
[tool.flwr.app]
publisher = "covey"
[tool.flwr.app.components]
serverapp = "flower_app:server"
clientapp = "flower_app:client"
"""

Command = list[str]
started: list[subprocess.Popen[bytes]] = []


def free_addresses(count: int) -> list[str]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]
    for each in sockets:
        each.close()
    return addresses


def check_processes_and_sleep() -> None:
    for process in started:
        if process.poll() is not None and not RESULT.exists():
            sys.exit(f"{process.args!r} ended too soon.")
    time.sleep(0.05)


def await_listener(address: str) -> None:
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", int(address.split(":")[1]))) == 0:
                return
        check_processes_and_sleep()


def classic_commands() -> Iterator[Command]:
    [address] = free_addresses(1)
    script = [sys.executable, str(HERE / SETTINGS.get("script", "flower_classic.py"))]
    yield [*script, "server", address]
    await_listener(address)
    for number in CLIENT_NUMBERS:
        yield [*script, "client", address, str(number)]


def superlink_commands() -> Iterator[Command]:
    fleet, control, apps, *nodes = free_addresses(3 + len(CLIENT_NUMBERS))
    app = FOLDER / "app"
    home = Path(os.environ["FLWR_HOME"])
    for folder in (app, home):
        folder.mkdir()
    for module in ("work_folder", "lenet", "flower_app", SETTINGS["work"]):
        shutil.copy(HERE / f"{module}.py", app)
    (app / "pyproject.toml").write_text(PROJECT)
    (home / "config.toml").write_text(
        f'[superlink]\ndefault = "bench"\n[superlink.bench]\naddress = "{control}"\ninsecure = true\n'
    )
    ports = [f"--fleet-api-address={fleet}", f"--control-api-address={control}", f"--serverappio-api-address={apps}"]
    yield ["flower-superlink", "--insecure", *ports]
    await_listener(fleet)
    for number, address in zip(CLIENT_NUMBERS, nodes, strict=True):
        node_flags = [f"--clientappio-api-address={address}", f"--node-config=number={number}"]
        yield ["flower-supernode", "--insecure", f"--superlink={fleet}", *node_flags]
    yield ["flwr", "run", str(app), "bench", "--stream"]


if __name__ == "__main__":
    for command in {"classic": classic_commands, "superlink": superlink_commands}[sys.argv[1]]():
        started.append(subprocess.Popen(command))
    while not RESULT.exists():
        check_processes_and_sleep()
