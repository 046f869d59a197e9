"""Puts a server under full load, with the client in bench/native."""

import json
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import CORES, Json

ROUNDS = 3
CONNECTIONS = 8 * CORES


@dataclass
class Load:
    tool: Path
    scratch: Path
    seconds: float
    rounds: int = ROUNDS

    def turn(
        self, address: str, bodies: Path, seconds: float, *more: str, connections: int = CONNECTIONS
    ) -> Json:
        command = [str(self.tool), "load", address, str(bodies), str(connections), *more]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            time.sleep(seconds)
            figures: Json = json.loads(client.communicate()[0])
        return figures

    def file_of(self, bodies: Sequence[object]) -> Path:
        file = self.scratch / "bodies.jsonl"
        file.write_text("".join(json.dumps(body) + "\n" for body in bodies))
        return file

    def rates(
        self, cases: dict[str, tuple[str, list[Json]]], connections: int = CONNECTIONS
    ) -> dict[str, float]:
        """Requests a second at full load. The cases take turns, to share any busy moment."""
        rounds = [
            {
                name: self.turn(
                    address, self.file_of(bodies), self.seconds, connections=connections
                )["per_second"]
                for name, (address, bodies) in cases.items()
            }
            for _ in range(self.rounds)
        ]
        return {name: round(statistics.median(each[name] for each in rounds)) for name in cases}
