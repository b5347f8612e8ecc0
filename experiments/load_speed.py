"""Time and peak memory of loading a D4RL-layout file, beside h5py reading the same arrays.

    python experiments/load_speed.py [ROWS ...]

Each measurement is a fresh process, with the file in the page cache. 20M rows need 4 GB of disk and memory.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np

from o2o.config import DataSettings, EnvSettings
from o2o.data import sources

BLOCK = 4000  # rows in a chunk: four episodes of HalfCheetah's sizes
LAYOUTS = {  # compressed as D4RL's files are, with next_observations
    "gzip": (True, True),
    "gzip-no-next": (True, False),
    "uncompressed": (False, True),
}


def write(path: Path, rows: int, gzip: bool, successors: bool) -> int:
    """Repeat one random block, compressed once. Returns the size of the float32 data in bytes."""
    rng = np.random.default_rng(0)
    states = rng.standard_normal((BLOCK + 1, 17), np.float32)
    block = {
        "observations": states[:-1],
        "actions": rng.uniform(-1, 1, (BLOCK, 6)).astype(np.float32),
        "rewards": rng.standard_normal(BLOCK, np.float32),
        "terminals": np.zeros(BLOCK, bool),
        "timeouts": np.arange(BLOCK) % 1000 == 999,
    } | ({"next_observations": states[1:]} if successors else {})
    with h5py.File(path, "w") as file:
        for key, part in block.items():
            storage = {"chunks": part.shape, "compression": "gzip"} if gzip else {}
            array = file.create_dataset(key, (rows, *part.shape[1:]), part.dtype, **storage)
            packed = zlib.compress(part.tobytes(), 4)
            for start in range(0, rows, BLOCK):
                if gzip:
                    array.id.write_direct_chunk((start, 0)[: part.ndim], packed)
                else:
                    array[start : start + BLOCK] = part[: rows - start]
    return sum(part.nbytes for part in block.values() if part.dtype == np.float32) * rows // BLOCK


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(reader: str, path: Path) -> tuple[float, ...]:
    """Wall seconds, CPU seconds of all threads, and the growth of the peak resident memory."""
    before = np.array([time.perf_counter(), time.process_time(), peak_bytes()])
    if reader == "h5py":
        with h5py.File(path) as file:
            _held = [file[key][()] for key in file]
    else:
        _held = sources.load(EnvSettings(name="benchmark"), DataSettings(source="file", path=str(path)))
    return tuple(np.array([time.perf_counter(), time.process_time(), peak_bytes()]) - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[2_000_000, 20_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--layout", action="append", choices=list(LAYOUTS), help="by default, all")
    options = parser.parse_args()
    print("| File | Rows | Wall: h5py, o2o | Ratio | CPU: h5py, o2o | Ratio | Peak memory | Ratio to data |")
    print("|---|---|---|---|---|---|---|---|")
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        path = Path(folder, "data.hdf5")
        for name in options.layout or LAYOUTS:
            for rows in options.rows:
                size = write(path, rows, *LAYOUTS[name])
                pairs = [
                    [fresh.submit(measure, reader, path).result() for reader in ("h5py", "o2o")]
                    for _ in range(options.repeats)
                ]
                plain, ours = np.median(pairs, axis=0)
                times = [f"{plain[i]:.2f} s, {ours[i]:.2f} s | {ours[i] / plain[i]:.2f}" for i in (0, 1)]
                memory = f"{ours[2] / 1e6:,.0f} MB | {ours[2] / size:.2f}"
                print(f"| {name} | {rows / 1e6:g}M | {' | '.join(times)} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
