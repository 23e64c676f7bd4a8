"""Runs a job on this machine through the `covey` command, for a script or a notebook."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .errors import CoveyError

_LISTENING = re.compile(r"Listening on (\S+)\. ")
_OPERATOR_HINTS = ("To watch in a browser",)


class Metrics(dict[str, float]):
    """The final model's metrics, by name."""

    history: list[dict[str, float]]
    """Each round's metrics, with its number under `round`. `pandas.DataFrame(history)` makes a table of them."""
    out: Path
    """The run's folder, with its model and its report."""


class _Sites:
    """The sites of an external model, each on a thread of its own. The first to fail ends the run."""

    def __init__(self, sites: Sequence[Callable[..., object]], out: Path, on_failure: Callable[[], None]) -> None:
        self._sites = sites
        self._out = out
        self._on_failure = on_failure
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self.errors: list[BaseException] = []

    def start(self, address: str) -> None:
        for number, site in enumerate(self._sites, 1):
            thread = threading.Thread(target=self._run, args=(site, address, f"site-{number}"), daemon=True)
            self._threads.append(thread)
            thread.start()

    def stop(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _run(self, site: Callable[..., object], address: str, name: str) -> None:
        try:
            site(address, state=self._out / "clients" / name, name=name, stop=self._stop)
        except BaseException as error:
            self.errors.append(error)
            self._stop.set()
            self._on_failure()


def _find_command() -> list[str]:
    path = shutil.which("covey") or shutil.which("covey", path=os.path.join("node_modules", ".bin"))
    if path is None:
        raise CoveyError('The "covey" command was not found. Install the npm package, or say where it is in `command`.')
    return [path]


def _encode_setting(key: str, value: object) -> str:
    def to_plain(item: Any) -> object:
        return item.tolist() if hasattr(item, "tolist") else os.fspath(item)

    try:
        return f"--set={key}={json.dumps(value, default=to_plain, allow_nan=False)}"
    except (TypeError, ValueError) as error:
        raise CoveyError(f'The job\'s "{key}" must be plain data: {error}.') from None


def _run_command(arguments: list[str], sites: Sequence[Callable[..., object]], out: Path) -> dict[str, float]:
    """Returns the final metrics. The command's warnings go to standard error, and its error is raised."""
    messages: list[str] = []
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as records,
        subprocess.Popen(arguments, stdout=records, stderr=subprocess.PIPE, encoding="utf-8") as process,
    ):
        running_sites = _Sites(sites, out, on_failure=process.terminate)
        try:
            for line in process.stderr or ():
                if listening := _LISTENING.match(line):
                    running_sites.start(listening[1])
                elif not (running_sites.errors or line.startswith(_OPERATOR_HINTS)):
                    # A message's further lines are indented.
                    messages = [*messages, line] if line.startswith("  ") else [line]
                    sys.stderr.write(line)
            process.wait()
        finally:
            process.terminate()
            running_sites.stop()
        if running_sites.errors:
            raise running_sites.errors[0]
        if process.returncode != 0:
            raise CoveyError("".join(messages).strip() or f"covey ended with status {process.returncode}.")
        records.seek(0)
        return dict(next(record["metrics"] for record in map(json.loads, records) if record["event"] == "done"))


def simulate(
    job: Mapping[str, Any] | str | os.PathLike[str],
    *,
    sites: Sequence[Callable[..., object]] = (),
    out: str | os.PathLike[str] | None = None,
    flags: Sequence[str] = (),
    command: Sequence[str] | None = None,
) -> Metrics:
    """Runs `covey simulate` on a job file, or on the same keys as a dict, and returns the metrics.

    A job of `model: external` needs its `sites`: `join` or `join_flower` with the site's own arguments bound, as by
    `functools.partial`. They join a `covey server` on loopback.

    `out` is the run's folder, by default a new one under `runs`. One that has rounds of the same job is resumed.
    `flags` go to the command as they are. `command` starts Covey, if it is neither on the PATH nor in `node_modules`.
    """
    folder = Path(out if out is not None else f"runs/simulation-{secrets.token_hex(4)}").absolute()
    settings = [_encode_setting(key, value) for key, value in job.items()] if isinstance(job, Mapping) else []
    with tempfile.TemporaryDirectory() as scratch:
        # A dict's keys override an empty file, so that its paths are relative to the working directory.
        empty_job = Path(scratch, "job.yaml")
        empty_job.touch()
        arguments = [
            *(command or _find_command()),
            "server" if sites else "simulate",
            os.fspath(empty_job if isinstance(job, Mapping) else job),
            *settings,
            *([f"--set=clients.count={len(sites)}", "--listen=127.0.0.1:0"] if sites else []),
            f"--out={folder}",
            "--json",
            *flags,
        ]
        metrics = Metrics(_run_command(arguments, sites, folder))
    rounds = map(json.loads, (folder / "metrics.jsonl").read_text(encoding="utf-8").splitlines())
    metrics.history = [{**each["metrics"], "round": each["round"]} for each in rounds]
    metrics.out = folder
    return metrics
