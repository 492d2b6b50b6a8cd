"""Times a peer that is written in Python, and prints one line of JSON.

Usage: peers.py langgraph ROWS | peers.py load BUNDLE | peers.py replay BUNDLE
"""

import importlib
import io
import json
import os
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from types import SimpleNamespace
from typing import TypedDict


class State(TypedDict, total=False):
    row: int
    field: str
    saved: int


def milliseconds(work: Callable[[], object]) -> float:
    started = perf_counter()
    work()
    return (perf_counter() - started) * 1000


def langgraph(rows: int) -> dict[str, float]:
    """Five steps a row, one of them guarded, with a checkpoint in SQLite for each."""
    os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
    graphs = importlib.import_module("langgraph.graph")
    graph = graphs.StateGraph(State)
    graph.add_sequence(
        [
            ("open", lambda state: {}),
            ("fill", lambda state: {"field": f"row-{state['row']}"}),
            ("check", lambda state: {}),
        ]
    )
    graph.add_sequence(
        [
            ("save", lambda state: {"saved": state["saved"] + 1}),
            ("end", lambda state: {"row": state["row"] + 1}),
        ]
    )
    graph.add_edge(graphs.START, "open")
    graph.add_conditional_edges("check", lambda state: "save" if state["field"] else graphs.END)
    graph.add_conditional_edges("end", lambda state: "open" if state["row"] < rows else graphs.END)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "history.db")
        database = sqlite3.connect(file, check_same_thread=False)
        app = graph.compile(importlib.import_module("langgraph.checkpoint.sqlite").SqliteSaver(database))
        config = {"configurable": {"thread_id": "one"}, "recursion_limit": 5 * rows + 10}
        stepping = milliseconds(lambda: app.invoke({"row": 0, "saved": 0}, config, durability="sync"))
        assert app.get_state(config).values["saved"] == rows
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        size = file.stat().st_size
        history = []
        opening = milliseconds(lambda: history.extend(app.get_state_history(config)))

        def rewind(place: int) -> float:
            return milliseconds(lambda: app.invoke(None, history[place].config, interrupt_after="*", durability="sync"))

        return {
            "steps_per_s": 5000 * rows / stepping,
            "bytes_per_step": size / (5 * rows),
            "open_ms": opening,
            "rewind_and_step_ms_p50": median(map(rewind, range(1, 5 * rows, rows // 10))),
        }


def load(bundle: Path) -> dict[str, float]:
    """Saves the bundle as OpenAdapt writes it, and times loading, which validates it and checks its digest."""
    workflow = importlib.import_module("openadapt_flow.ir").Workflow
    workflow.load(bundle).save(bundle)
    return {"load_ms": median(milliseconds(lambda: workflow.load(bundle)) for _ in range(3))}


def replay(bundle: Path) -> dict[str, float]:
    """OpenAdapt's own interpreter and run folder, on a screen that costs nothing to see, search or act on."""
    vision, png, typed = importlib.import_module("openadapt_flow.vision"), io.BytesIO(), [""]
    importlib.import_module("PIL.Image").new("L", (16, 16)).save(png, "PNG")
    backend = SimpleNamespace(
        viewport=(16, 16),
        screenshot=png.getvalue,
        click=lambda *_, **__: typed.append(""),
        type_text=typed.append,
        focused_text_value=lambda: typed[-1],
    )
    eyes = SimpleNamespace(
        program_predicate_contract=lambda: {"vision": "none"},
        wait_settled=lambda *_, **__: png.getvalue(),
        wait_settled_result=lambda *_, **__: vision.SettleResult(png.getvalue(), True, 2, 2, 0.0),
        find_template=lambda *_, **__: vision.Match(point=(0, 0), region=(0, 0, 160, 64), confidence=1.0),
        pixels_changed=lambda *_, **__: True,
        ocr=lambda *_, **__: [],
    )
    for name in ["Note", "Save"]:
        (bundle / "templates").mkdir(exist_ok=True)
        (bundle / f"templates/{name}.png").write_bytes(png.getvalue())
    workflow = importlib.import_module("openadapt_flow.ir").Workflow.load(bundle)
    replayer = importlib.import_module("openadapt_flow.runtime.replayer").Replayer(backend, vision=eyes)
    rows = {"rows": [{"note": f"row-{row}"} for row in range(100)]}
    with tempfile.TemporaryDirectory() as folder:
        started = perf_counter()
        report = replayer.run(workflow, worklists=rows, bundle_dir=bundle, run_dir=Path(folder))
        seconds = perf_counter() - started
    assert report.success, report.results[-1].error
    return {"steps_per_s": len(report.visited_states) / seconds}


if __name__ == "__main__":
    peer, work = sys.argv[1:]
    print(json.dumps(langgraph(int(work)) if peer == "langgraph" else {"load": load, "replay": replay}[peer](Path(work))))
