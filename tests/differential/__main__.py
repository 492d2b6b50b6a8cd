"""Runs generated web apps on flowstep, and compares the results with those recorded from openadapt-flow.

python tests/differential record 0..400                  # needs openadapt-flow[browser]; skips the recorded cases
python tests/differential compare target/debug/flowstep  # every recorded case, or the given seeds
python tests/differential show 17                        # the pages and the program of one case
"""

import argparse
import dataclasses
import json
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from cases import Case, generate_case
from differences import find_known_difference
from runtimes import Result, run_case, run_flowstep, run_openadapt

RECORDED_PATH = Path(__file__).with_name("recorded.jsonl")


def parse_seeds(text: str) -> list[int]:
    """Parses a seed, or a range `START..END` that excludes `END`."""
    start, _, end = text.partition("..")
    return list(range(int(start), int(end or int(start) + 1)))


def load_results() -> dict[int, Result]:
    """Returns the recorded results by seed, without those whose case the generator has since changed."""
    results = {}
    for line in RECORDED_PATH.read_text(encoding="utf-8").splitlines():
        fields = json.loads(line)
        seed = fields.pop("seed")
        if fields.pop("digest") == generate_case(seed).compute_digest():
            results[seed] = Result(**fields)
    return results


def save_results(results: dict[int, Result]) -> None:
    entries = (
        {"seed": seed, "digest": generate_case(seed).compute_digest(), **dataclasses.asdict(result)}
        for seed, result in sorted(results.items())
    )
    RECORDED_PATH.write_text("".join(json.dumps(entry) + "\n" for entry in entries), encoding="utf-8")


def record_cases(cases: list[Case]) -> None:
    from openadapt_flow.backends._browser_process import shared_browser

    results = load_results()
    with shared_browser():
        for case in cases:
            if case.seed not in results:
                results[case.seed] = run_case(case, run_openadapt)
                save_results(results)


def compare_cases(cases: list[Case], results: dict[int, Result], binary: Path) -> bool:
    """Prints each difference and a count of each kind. Returns true if all the differences are known."""
    counts: Counter[str] = Counter()
    for case in cases:
        expected, actual = results[case.seed], run_case(case, partial(run_flowstep, binary))
        kind = "equal" if actual == expected else find_known_difference(case, expected, actual) or "UNEXPLAINED"
        counts[kind] += 1
        if kind != "equal":
            print(
                f"{case.seed}: {kind}: {' '.join(case.features)}\n  openadapt {expected}\n  flowstep  {actual}",
                flush=True,
            )
    for kind, count in counts.most_common():
        print(f"{count:4} {kind}")
    return "UNEXPLAINED" not in counts


def run_command() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    for name in ["record", "compare", "show"]:
        command = commands.add_parser(name)
        if name == "compare":
            command.add_argument("binary", type=Path)
        command.add_argument("seeds", type=parse_seeds, nargs="*" if name == "compare" else "+")
    arguments = parser.parse_args()
    results = load_results()
    cases = [generate_case(seed) for seeds in arguments.seeds or [list(results)] for seed in seeds]
    if arguments.command == "compare":
        if missing_seeds := [case.seed for case in cases if case.seed not in results]:
            parser.error(f"no result is recorded for the seeds {missing_seeds}; run `record` first")
        return compare_cases(cases, results, arguments.binary)
    if arguments.command == "record":
        record_cases(cases)
    else:
        print(json.dumps([dataclasses.asdict(case) for case in cases], indent=2))
    return True


sys.exit(0 if run_command() else 1)
