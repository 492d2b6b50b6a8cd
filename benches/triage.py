"""Times triage on trees of 1,000 and 10,000 OpenAdapt runs, made of hard links to the runs of a corpus.

Usage: python benches/triage.py BINARY CORPUS [RUN_COUNT...]

CORPUS has `bundles` and `runs`. The OCR cache in `$FLOWSTEP_HOME`, if that is set, is used and filled; otherwise the
first visit also reads each distinct frame. Triage's own cache is deleted before each first visit. Needs Linux and pyte.
"""

import importlib
import os
import pty
import re
import select
import shutil
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

TIMEOUT_SECONDS = 600
FRAME_END = b"\x1b[?2026l"


def build_tree(root: Path, source: Path, run_count: int) -> None:
    """Links `run_count` runs of `source` into directories of 250 under `root`."""
    shutil.copytree(source / "bundles", root / "bundles", copy_function=os.link)
    runs = [(run, sorted(run.rglob("*"))) for run in sorted((source / "runs").iterdir())]
    layouts = [[(str(path), str(path.relative_to(run)), path.is_dir()) for path in paths] for run, paths in runs]
    for index in range(run_count):
        directory = f"{root}/runs/night-{index // 250}/run-{index}"
        os.makedirs(directory)
        for path, name, is_directory in layouts[index % len(layouts)]:
            if is_directory:
                os.mkdir(f"{directory}/{name}")
            else:
                os.link(path, f"{directory}/{name}")


def measure_interface(binary: str, root: Path, run_count: int) -> str:
    """Opens `root` in a pseudo-terminal, and returns when each stage was first drawn, and the peak memory."""
    pyte = importlib.import_module("pyte")
    screen = pyte.Screen(120, 36)
    stream = pyte.ByteStream(screen)
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (36, 120))
    stages = {
        "first screen": r"flowstep",
        "first groups": r"[1-9]\d* runs",
        "all grouped": rf"^(?!.*reading reports).* {run_count} runs",
        "all causes": rf"^(?!.*(reading reports|finding causes)).* {run_count} runs",
    }
    # Under tmux the graphics query, which nothing here answers, is not made.
    environment = os.environ | {"TMUX": "benchmark"}
    frames: list[tuple[float, bytes]] = []
    seconds: dict[str, float] = {}
    start_time = time.perf_counter()
    with subprocess.Popen([binary, str(root)], stdin=terminal, stdout=terminal, env=environment) as process:
        # Emulating the terminal is slow, so it waits for a pause in the output.
        while len(seconds) < len(stages) and time.perf_counter() - start_time < TIMEOUT_SECONDS:
            while select.select([controller], [], [], 1)[0]:
                output = os.read(controller, 1 << 16)
                frames.append((time.perf_counter() - start_time, output))
            for elapsed, output in frames:
                stream.feed(output)
                if output.endswith(FRAME_END):
                    text = " ".join(screen.display)
                    seconds = {name: elapsed for name, pattern in stages.items() if re.search(pattern, text)} | seconds
            frames.clear()
        peak_kilobytes = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        process.kill()
    times = ", ".join(f"{name} {seconds.get(name, float('nan')) * 1000:.0f} ms" for name in stages)
    return f"{times}, peak {peak_kilobytes / 1024:.0f} MB"


def measure_command(*arguments: str) -> str:
    start_time = time.perf_counter()
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, _, usage = os.wait4(process.pid, 0)
    milliseconds, cpu_seconds = (time.perf_counter() - start_time) * 1000, usage.ru_utime + usage.ru_stime
    return f"{milliseconds:.0f} ms, {cpu_seconds:.2f} CPU-s, peak {usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    binary, corpus, *run_counts = sys.argv[1:]
    with tempfile.TemporaryDirectory() as directory:
        source = Path(shutil.copytree(corpus, f"{directory}/corpus", copy_function=shutil.copyfile))
        cache = Path(os.environ.setdefault("FLOWSTEP_HOME", f"{directory}/home")) / "cache/triage"
        print("the corpus itself, which fills the OCR cache:", measure_command(binary, "triage", str(source), "--html", f"{directory}/page.html"))
        for run_count in map(int, run_counts or ["1000", "10000"]):
            root = Path(directory) / str(run_count)
            build_tree(root, source, run_count)
            shutil.rmtree(cache, ignore_errors=True)
            for visit in ("first", "second"):
                print(f"{run_count} runs, interface, {visit} visit:", measure_interface(binary, root, run_count))
            print(f"{run_count} runs, triage --json, second visit:", measure_command(binary, "triage", str(root), "--json"))
            print(f"{run_count} runs, triage --rows:", measure_command(binary, "triage", str(root), "--rows"), flush=True)


if __name__ == "__main__":
    main()
