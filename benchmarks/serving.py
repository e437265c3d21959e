"""`automed serve`: how soon it answers, and its memory under ten clients.

python benchmarks/serving.py RUN PICTURES [--requests 1000]

PICTURES is a folder of them. Memory is read from /proc, so this runs on Linux.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

CLIENTS, ALONE = 10, 20


def mebibytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) // 1024


def measure(server, files, requests):
    began, address = time.monotonic(), server.stdout.readline().strip()
    print(f"the address: {time.monotonic() - began:.2f} s")
    client = httpx.Client(base_url=address, timeout=600, trust_env=False)
    variables = client.get("api/model").raise_for_status().json()["variables"]
    form = {"details": json.dumps([{"variables": {each["name"]: "" for each in variables}}])}
    print(f"the page: {time.monotonic() - began:.1f} s")

    def ask(file):
        start = time.monotonic()
        reply = client.post(
            "api/predict", files={"files": (file.name, file.read_bytes())}, data=form
        )
        [case] = reply.raise_for_status().json()["cases"]
        assert case["pictures"], case
        return case["row"], time.monotonic() - start

    rows, seconds = zip(*map(ask, files), strict=True)
    print(f"one picture with its map: median {np.median(seconds):.2f} s, most {max(seconds):.2f} s")
    with ThreadPoolExecutor(CLIENTS) as clients:
        for done in range(requests // 5, requests + 1, requests // 5):
            places = np.arange(requests // 5) % len(files)
            answers = clients.map(ask, [files[at] for at in places])
            wrong = sum(row != rows[at] for at, (row, _) in zip(places, answers, strict=True))
            print(f"after {done} requests: {mebibytes(server)} MiB, {wrong} differ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--requests", type=int, default=1000)
    options = parser.parse_args()
    files = sorted(file for file in options.pictures.iterdir() if file.is_file())[:ALONE]
    command = [Path(sys.executable).with_name("automed"), "serve", options.run, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            measure(server, files, options.requests)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
