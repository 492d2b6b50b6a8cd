"""Compares flowstep's OCR with RapidOCR, on the same frames in one session.

Usage: python benches/ocr.py RUNS_DIRECTORY [STRIDE]

Needs rapidocr-onnxruntime 1.4.4, and `cargo build --release --examples`. Reads the distinct frames of every
STRIDE-th run directory in order: once with a process for each run, and once with nothing cached between frames.
"""

import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

READ_FRAMES = os.environ.get("READ_FRAMES", str(Path(__file__).parent.parent / "target/release/examples/read_frames"))
RAPIDOCR = [sys.executable, __file__, "--rapidocr"]


def read_with_rapidocr(files: list[str]) -> None:
    """Prints what the example `read_frames` prints."""
    reader = importlib.import_module("rapidocr_onnxruntime").RapidOCR()
    for file in files:
        png = Path(file).read_bytes()
        started = time.perf_counter()
        found, _ = reader(png)
        lines = [{"text": text} for _, text, _ in found or []]
        print(json.dumps({"seconds": time.perf_counter() - started, "lines": lines}))


def run_reader(command: list[str]) -> tuple[list[Any], float]:
    """Returns the frames that `command` prints, and its peak memory in MB."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        frames = [json.loads(line) for line in process.stdout or []]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return frames, usage.ru_maxrss / 1024


def list_frames(run_directory: Path) -> list[str]:
    """Returns the distinct frames of a run, in the order of their capture."""
    paths = sorted(run_directory.glob("steps/*.png"), key=lambda path: path.name.replace("_before", "_"))
    return list({path.read_bytes(): str(path) for path in paths}.values())


def count_texts(frame: Any) -> Counter[str]:
    return Counter("".join(line["text"].lower().split()) for line in frame["lines"])


def print_ratio(figure: str, ours: float, theirs: float) -> None:
    print(f"{figure}: {ours:.3g} against {theirs:.3g} ({ours / theirs:.2f}x)")


def compare_readers(runs_directory: Path, stride: int) -> None:
    runs = [list_frames(steps.parent) for steps in sorted(runs_directory.glob("*/steps"))[::stride]]
    files = [file for run in runs for file in run]
    ordered = [frame for run in runs for frame in run_reader([READ_FRAMES, *run])[0]]
    cold, our_memory = run_reader([READ_FRAMES, "--cold", *files])
    theirs, their_memory = run_reader([*RAPIDOCR, *files])
    if [frame["lines"] for frame in ordered] != [frame["lines"] for frame in cold]:
        sys.exit("the frames in order read differently from the cold frames")
    pairs = [(count_texts(ours), count_texts(other)) for ours, other in zip(cold, theirs, strict=True)]
    same_count = sum((ours & other).total() for ours, other in pairs)
    line_count = sum(max(ours.total(), other.total()) for ours, other in pairs)
    print(f"{len(files)} frames; the same text on {same_count} of {line_count} lines ({same_count / line_count:.1%})")
    ordered_times, cold_times, their_times = ([frame["seconds"] for frame in read] for read in (ordered, cold, theirs))
    print_ratio("mean frame of a run in order, s", statistics.mean(ordered_times), statistics.mean(their_times))
    print_ratio("median cold frame, s", statistics.median(cold_times), statistics.median(their_times))
    print_ratio("peak memory, MB", our_memory, their_memory)


if __name__ == "__main__":
    if sys.argv[1] == "--rapidocr":
        read_with_rapidocr(sys.argv[2:])
    else:
        compare_readers(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1)
