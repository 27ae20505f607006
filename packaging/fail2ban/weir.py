"""fail2ban's action for weir. Copy it to /etc/fail2ban/action.d/, and set `action = weir.py`.

It is no .conf, since that runs a command for each ban and waits for it. This hands weir all that has
been decided while the last command ran.
"""

import concurrent.futures
import ipaddress
import itertools
import math
import queue
import socket
import subprocess
import time
from typing import Any, Mapping

from fail2ban.server.actions import ActionBase

# With no end, a ban would take the place of an operator's own, which would then go with the jail.
CENTURY_SECONDS = 100 * 365 * 24 * 3600
COMMAND_SECONDS = 60


class WeirAction(ActionBase):
    """A ban shuts the address out of every inbound service, so it takes no options."""

    _prolongable = True

    def __init__(self, jail: Any, name: str, **_options: str) -> None:
        super().__init__(jail, name)
        # The reason keeps a jail from lifting what anyone else has banned, such as its namesake
        # on another host of a fleet.
        self._reason = f"fail2ban [{jail.name}@{socket.gethostname()}]"
        self._orders: queue.SimpleQueue[tuple[tuple[str, ...], str]] = queue.SimpleQueue()
        self._worker = concurrent.futures.ThreadPoolExecutor(max_workers=1)

    def ban(self, info: Mapping[str, Any]) -> None:
        """weir is told the end, so that it comes even if fail2ban is killed."""
        seconds = CENTURY_SECONDS
        if info["bantime"] >= 0:
            # A ban that is restored or prolonged began some time ago.
            left = math.ceil(info["time"] + info["bantime"] - time.time())
            seconds = min(max(left, 1), seconds)
        self._order(("ban", "-"), f"{self._address(info)} {seconds}\n")

    prolong = ban

    def unban(self, info: Mapping[str, Any]) -> None:
        self._order(("unban", "-"), f"{self._address(info)}\n")

    def flush(self) -> bool:
        self._order(("unban",), "")
        return True

    def reload(self, **_options: str) -> None:
        """Unless an action has both of these, fail2ban lifts its bans at each reload."""

    clearAllParams = reload

    def stop(self) -> None:
        self._worker.submit(self._obey).result()

    @staticmethod
    def _address(info: Mapping[str, Any]) -> str:
        """A filter may name an offender by any text from a log, for which this raises."""
        return str(ipaddress.ip_network(str(info["ip"]), strict=False))

    def _order(self, words: tuple[str, ...], line: str) -> None:
        self._orders.put((words, line))
        self._worker.submit(self._obey)

    def _obey(self) -> None:
        orders = [self._orders.get() for _ in range(self._orders.qsize())]
        for words, run in itertools.groupby(orders, lambda order: order[0]):
            for line in self._run(words, "".join(line for _, line in run)).splitlines():
                self._logSys.error("[%s] %s", self._jail.name, line)

    def _run(self, words: tuple[str, ...], lines: str) -> str:
        """Returns what went wrong."""
        try:
            return subprocess.run(["weir", *words, "--reason", self._reason], input=lines,
                                  stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
                                  timeout=COMMAND_SECONDS, check=False).stderr
        except (OSError, subprocess.TimeoutExpired) as problem:
            return f"cannot run weir: {problem}"


Action = WeirAction
