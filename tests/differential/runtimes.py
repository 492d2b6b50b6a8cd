"""Runs a case on openadapt-flow or on flowstep."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from cases import Case
from server import serve_pages

# The id of the step at which a run halted and the runtime's reason, or `None` for a success.
Halt = tuple[str, str] | None
# Runs the bundle in a directory against a URL.
Runtime = Callable[[Path, str], Halt]


@dataclass(frozen=True)
class Result:
    halting_step: str | None
    records: list[str]
    events: list[str]
    reason: str = field(compare=False)


def run_case(case: Case, runtime: Runtime) -> Result:
    with tempfile.TemporaryDirectory() as directory, serve_pages(case.pages) as server:
        bundle_directory = Path(directory, "bundle")
        bundle_directory.mkdir()
        (bundle_directory / "workflow.json").write_text(json.dumps(case.workflow))
        halting_step, reason = runtime(bundle_directory, server.url) or (None, "")
    return Result(halting_step, server.records, [event for _, event in sorted(server.events)], reason)


def run_openadapt(bundle_directory: Path, url: str) -> Halt:
    """Calls the replayer in this process, so that the OCR model is loaded once."""
    from openadapt_flow.backends.playwright_backend import PlaywrightBackend
    from openadapt_flow.ir import Workflow
    from openadapt_flow.runtime.replayer import Replayer

    backend, close_page = PlaywrightBackend.launch(url)
    try:
        workflow = Workflow.load(bundle_directory)
        report = Replayer(backend).run(workflow, bundle_dir=bundle_directory, run_dir=bundle_directory.parent / "run")
    finally:
        close_page()
    return None if report.success else (report.results[-1].step_id, report.results[-1].error or "")


def run_flowstep(binary: Path, bundle_directory: Path, url: str) -> Halt:
    environment = {**os.environ, "FLOWSTEP_HOME": str(bundle_directory.parent / "home")}

    def run_command(*arguments: str | Path) -> str:
        return subprocess.run(
            [binary, *arguments, "--json"], env=environment, capture_output=True, text=True, check=False
        ).stdout

    report = json.loads(run_command("run", bundle_directory, "--url", url))
    if report.get("outcome") == "success":
        return None
    if "error" in report:
        return "start", report["error"]
    explanation = json.loads(run_command("why", "last"))
    return report["halted_at"], f"{explanation['cause']}: {explanation['summary']}"
