"""Records small pages with openadapt-flow 2.4.0, compiles them, and runs each bundle on variants of its page under both
runtimes. Compares the outcome, what the server stored, and the result of `flowstep diff`.

    python tests/oracle/compiled_bundles.py FLOWSTEP DIRECTORY [SCENARIO...]

Bundles and OpenAdapt's runs that DIRECTORY already has are reused. Needs Playwright's Chromium. Each bundle gets a
`cases.json` with its pages and OpenAdapt's results, in the format of `tests/data/compiled`.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from openadapt_flow.backends.playwright_backend import PlaywrightBackend
from openadapt_flow.compiler import compile_recording
from openadapt_flow.compiler.api_proposal import admit_api_step, propose_api_step
from openadapt_flow.ir import Workflow
from openadapt_flow.network_capture import NetworkCapture
from openadapt_flow.recorder import Recorder
from openadapt_flow.records.schema import FieldSpec
from openadapt_flow.runtime.effects import Effect, RestRecordVerifier
from openadapt_flow.runtime.replayer import Replayer

HEAD = """<!doctype html><meta charset=utf-8><body style="font: 18px DejaVu Sans; margin: 40px"><h2>Front desk</h2>
<script>const store = (what) => fetch('/save', {method: 'POST', body: 'what=' + what})
  .then(() => document.body.insertAdjacentHTML('beforeend', '<h3>Request stored</h3>'))</script>"""
ICON = '<svg width=24 height=24 viewBox="0 0 24 24"><path d="M2 12l7 7L22 4z"/></svg>'
TOKEN = "c0ffee1234567890abcdef1234567890"


@dataclass
class Scenario:
    page: str
    #: Each item is a selector to click, a (text, parameter) pair to type, or a function of the recorder.
    actions: list[Any]
    #: Each variant lists replacements in the page.
    variants: dict[str, list[tuple[str, str]]]
    params: dict[str, str] = field(default_factory=dict)
    edit_bundle: Callable[[Workflow, Path], Workflow] = lambda workflow, _: workflow


def format_row(key: str, text: str) -> str:
    button = f"<button onclick=store('{key}')>{ICON}</button>"
    return f"<tr data-id={key} style='height: 90px'><td width=420>{text}<td>{button}"


def format_card(text: str) -> str:
    return f"<p style='height: 70px'>{text} <span style='margin-left: 200px' onclick=store(previousSibling.data)>{ICON}</span>"


def admit_web_form(workflow: Workflow, recording: Path) -> Workflow:
    workflow.steps[-1].effects = [
        Effect(kind="record_written", match={"title": {"param": "title"}})
    ]
    workflow, step_id, reasons = propose_api_step(workflow, recording, replace=True)
    assert step_id, reasons
    return admit_api_step(
        workflow, admitted_by="Ada Park", identity={"subject_name": "title"}
    )[0]


def mark_reads(recorder: Recorder) -> None:
    for name, kind, top, extra in [
        ("total", "currency", 200, {}),
        ("due", "date", 300, {"min_confidence": 0.5}),
    ]:
        recorder.mark_read(
            FieldSpec(name=name, kind=kind, **extra),
            (30, top - 10, 300, 44),
            schema_name="bill",
        )


TWINS = [
    format_row("p-7734", "Ada Park, knee referral"),
    format_row("p-9256", "Ada Park, knee referral"),
]
SCENARIOS = {
    "record-key": Scenario(
        f"<table>{TWINS[0]}{TWINS[1]}</table>",
        ["tr:nth-child(2) button"],
        {
            "swapped": [("p-7734", "p-0"), ("p-9256", "p-7734"), ("p-0", "p-9256")],
            "gone": [("p-9256", "p-5555")],
        },
    ),
    "identifier-crop": Scenario(
        format_card("Marsh Nell 7734-2256 1980-02-03")
        + format_card("Lind Bo 5520-8843 1975-04-09"),
        ["span"],
        {
            "digit": [("2256", "2286")],
            "name": [("Marsh", "Moore")],
            "blue": [
                ("<p ", "<p id=a "),
                ("<h2>", "<style>#a {color: blue}</style><h2>"),
            ],
        },
    ),
    "hover": Scenario(
        f"<style>b {{display: none; position: absolute; top: 30px; width: 200px}} span:hover b {{display: block}}</style>"
        f"<span style='position: absolute; left: 400px; top: 300px' onclick=store('icon')>{ICON}<b>Show details</b></span>",
        ["span"],
        {
            "other": [("Show details", "Erase record")],
            "none": [("span:hover", "span:focus")],
            "blue": [("top: 30px", "top: 30px; color: blue")],
        },
    ),
    "submit-binding": Scenario(
        "<form onsubmit='store(a.value); return false'><p><label>Title <input id=a></label><p><label>Room <input id=b></label>"
        f"<p style='margin-top: 80px'><button>{ICON}</button></form>",
        ["#a", ("Knee referral", "title"), "#b", ("North wing", "room"), "button"],
        {
            "second-button": [
                (
                    "</form>",
                    f"<p style='margin-top: 300px'><button type=reset>{ICON.replace('M2', 'M9')}</button></form>",
                )
            ],
            "other-icon": [("4z", "4.01z")],
            "other-type": [("<button>", "<button type=button>")],
        },
    ),
    "renamed-save": Scenario(
        "<p>Account holder Nell Marsh <button style='margin-left: 200px' id=save onclick=store('saved')>Save</button>",
        ["#save"],
        {"no-id": [("id=save", "")]},
    ),
    "zoom": Scenario(
        "<p style='margin: 100px 200px'><a href=# id=go onclick=\"panel.hidden = false; return false\">Details</a>"
        f"<div id=panel hidden style='margin-left: 300px; border: 3px solid; width: 300px'>{ICON * 30}</div>",
        ["#go"],
        {
            "125": [("margin: 40px", "margin: 40px; zoom: 1.25")],
            "140": [("margin: 40px", "margin: 40px; zoom: 1.4")],
        },
    ),
    "reads": Scenario(
        "<div style='position: absolute; top: 200px'>$1,250.40</div><div style='position: absolute; top: 300px'>Feb 3, 2027</div>",
        [mark_reads],
        {
            "ambiguous-date": [("Feb 3, 2027", "03/04/2027")],
            "no-amount": [("$1,250.40", "overdue")],
        },
    ),
    "web-form": Scenario(
        f"<iframe name=result style=float:right></iframe><form method=post action=/save target=result>"
        f"<input type=hidden name=csrf_token value='{TOKEN}'><input type=hidden name=kind value=new>"
        "<p><label>Title <input id=a name=title maxlength=40></label><p style='margin-top: 80px'><button id=save>Save</button></form>",
        ["#a", ("Knee referral", "title"), "#save"],
        {
            "hidden": [("<form", "<form hidden")],
            "new-field": [("</form>", "<input type=hidden name=extra value=1></form>")],
            "script": [("<form", "<form onsubmit='return true'")],
            "rejected": [(TOKEN, "stale")],
        },
        {"title": "Hip & knee"},
        admit_web_form,
    ),
}


class Handler(BaseHTTPRequestHandler):
    page = ""
    records: list[dict[str, Any]]

    def send_text(self, status: int, text: str, kind: str = "text/html") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Set-Cookie", "session=1; HttpOnly")
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self) -> None:
        if self.path == "/records":
            return self.send_text(
                200, json.dumps({"records": self.records}), "application/json"
            )
        self.send_text(200, HEAD + self.page)

    def do_POST(self) -> None:
        fields = dict(
            parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())
        )
        if (
            fields.get("csrf_token", TOKEN) != TOKEN
            or self.headers["Cookie"] != "session=1"
        ):
            return self.send_text(403, "Forbidden")
        self.records.append(
            {
                "id": len(self.records) + 1,
                "from_page": "Sec-Fetch-Mode" in self.headers,
                **fields,
            }
        )
        self.send_text(200, HEAD + "<h3>Request stored</h3>")

    def log_message(self, *_: Any) -> None:
        pass


def record_bundle(scenario: Scenario, url: str, directory: Path) -> None:
    backend, close = PlaywrightBackend.launch("about:blank")
    capture = NetworkCapture(backend.page.context)
    capture.start()
    backend.page.goto(url)
    recorder = Recorder(
        backend,
        directory / "recording",
        app_url=url,
        network_capture=capture,
        capture_hover=True,
    )
    for action in scenario.actions:
        if isinstance(action, str):
            box = backend.page.locator(action).first.bounding_box()
            recorder.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        elif isinstance(action, tuple):
            recorder.type_text(*action)
        else:
            action(recorder)
    recording = recorder.finish()
    close()
    workflow = compile_recording(recording, directory / "bundle", name=directory.name)
    scenario.edit_bundle(workflow, recording).save(directory / "bundle")


def run_openadapt(scenario: Scenario, url: str, bundle: Path, run: Path) -> list[Any]:
    backend, close = PlaywrightBackend.launch(url)
    verifier = RestRecordVerifier(url.rstrip("/"), records_path="/records")
    report = Replayer(backend, effect_verifier=verifier).run(
        Workflow.load(bundle), params=scenario.params, bundle_dir=bundle, run_dir=run
    )
    close()
    return [
        report.success,
        report.results[-1].step_id,
        Handler.records,
        report.results[-1].error,
    ]


def call_flowstep(home: Path, *arguments: object) -> Any:
    command = [sys.argv[1], *map(str, arguments), "--json"]
    environment = {**os.environ, "FLOWSTEP_HOME": str(home)}
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, check=False
    )
    return json.loads(done.stdout or json.dumps({"reason": done.stderr}))


def build_page(scenario: Scenario, variant: str) -> str:
    page = scenario.page
    for old, new in scenario.variants.get(variant, []):
        page = page.replace(old, new)
    return page


def write_cases(scenario: Scenario, directory: Path) -> None:
    cases = []
    for variant in ["recorded", *scenario.variants]:
        is_success, _, records, _ = json.loads(
            (directory / f"{variant}.json").read_text()
        )
        page = HEAD + build_page(scenario, variant)
        cases.append(
            {
                "variant": variant,
                "page": page,
                "params": scenario.params,
                "expected": [is_success, records],
            }
        )
    (directory / "bundle/cases.json").write_text(json.dumps(cases, indent=1) + "\n")


def compare_variant(
    scenario: Scenario, url: str, directory: Path, variant: str
) -> bool:
    Handler.page, Handler.records = build_page(scenario, variant), []
    bundle, result_file = directory / "bundle", directory / f"{variant}.json"
    if not result_file.exists():
        result_file.write_text(
            json.dumps(run_openadapt(scenario, url, bundle, directory / variant))
        )
    *expected, error = json.loads(result_file.read_text())
    Handler.records, home = [], directory / f"home-{variant}"
    config = directory / "deploy.json"
    effects = {"kind": "rest", "base_url": url, "records_path": "/records"}
    config.write_text(json.dumps({"backend": {"url": url}, "effects": effects}))
    params = [f"--param={name}={value}" for name, value in scenario.params.items()]
    report = call_flowstep(home, "run", bundle, "--config", config, "--again", *params)
    differences = call_flowstep(home, "diff", directory / variant, "last").get(
        "differences"
    )
    is_same = [report.get("outcome") == "success", Handler.records] == [
        expected[0],
        expected[2],
    ] and differences == []
    print(
        "same" if is_same else "DIFFERENT",
        directory.name,
        variant,
        expected,
        report.get("reason"),
        sep="\t",
        flush=True,
    )
    if not is_same:
        print(
            "", error, report.get("outcome"), Handler.records, differences, sep="\n\t"
        )
    return is_same


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/"
    results = []
    for name in sys.argv[3:] or SCENARIOS:
        scenario_directory = Path(sys.argv[2]).resolve() / name
        if not (scenario_directory / "bundle").exists():
            Handler.page, Handler.records = SCENARIOS[name].page, []
            record_bundle(SCENARIOS[name], address, scenario_directory)
        variants = ["recorded", *SCENARIOS[name].variants]
        results += [
            compare_variant(SCENARIOS[name], address, scenario_directory, variant)
            for variant in variants
        ]
        write_cases(SCENARIOS[name], scenario_directory)
    print(sum(results), "of", len(results), "are the same")
    sys.exit(not all(results))
