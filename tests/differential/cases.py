"""Generates a small web app and a program for it from a seed."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from buttons import BUTTONS, LABEL, OBSTACLES
from controls import CONTROLS
from steps import Json, click_on

MESSAGE = "Entry is stored"
HEAD = """<!doctype html><meta charset=utf-8><style>body,input,button,select,textarea{font:20px sans-serif}</style><script>
const $ = (id) => document.getElementById('host')?.shadowRoot.getElementById(id) ?? document.getElementById(id);
const events = [];
const log = (event) => { events.push(event); navigator.sendBeacon('/log', JSON.stringify([events.length, event])) };
const readValue = (field) => /checkbox|radio/.test(field.type) ? field.checked : field.value ?? field.textContent;
const saveEntry = (query) => fetch('/save?' + query, {method: 'POST', body: JSON.stringify(readValue($('field')))})
  .then((reply) => { $(reply.ok ? 'message' : 'error').hidden = false });
const post = (form, query) => { form.action = '/save?redirect=1&' + query; form.entry.value = readValue($('field')) };
</script>"""

# The form's `onsubmit`.
SUBMISSIONS = {
    "fetch": "saveEntry(''); return false",
    "fetch-slow": "saveEntry('ms=600'); return false",
    "fetch-rejected": "saveEntry('status=500'); return false",
    "redirect": "post(this, '')",
    "redirect-slow": "post(this, 'ms=1500')",
    "confirm": "if (confirm('Sure?')) saveEntry(''); return false",
    "alert": "alert('Saving'); saveEntry(''); return false",
}

# The markup that appears after a save. With `None`, the step has no postcondition.
MESSAGES = {
    "visible": MESSAGE,
    "unchecked": None,
    "inline-parts": "<b>Entry</b> is <i>stored</i>.",
    "block-parts": "<div>Entry is</div><div>stored</div>",
    "uppercase": f"<div style='text-transform:uppercase'>{MESSAGE}</div>",
    "passthrough": f"<div style='pointer-events:none'>{MESSAGE}</div>",
    "collapsed": f"<div style='max-height:0;overflow:hidden'>{MESSAGE}</div>",
    "transparent": f"<div style='color:transparent'>{MESSAGE}</div>",
    "faded": f"<div style='opacity:.004'>{MESSAGE}</div>",
    "screen-reader": f"<div style='position:absolute;width:1px;height:1px;overflow:hidden;clip:rect(0,0,0,0)'>{MESSAGE}</div>",
    "covered": f"<div style='position:relative'>{MESSAGE}<div style='position:absolute;inset:0;background:#246'></div></div>",
}

FRAME = "<iframe id=frame src='{}' style='width:900px;height:600px;{}'></iframe>"
FRAME_COVER = "<div style='position:fixed;inset:0;background:#246' onclick=\"log('cover')\"></div>"


@dataclass(frozen=True)
class Container:
    """`pages` maps a path to its markup, which has `FORM` where the form goes."""

    pages: dict[str, str]
    frame_path: tuple[str, ...] = ()


def build_frame_container(style: str, url: str = "/form", sibling: str = "") -> Container:
    return Container({"/": FRAME.format(url, style) + sibling, "/form": "FORM"}, ("#frame",))


CONTAINERS = {
    "document": Container({"/": "FORM"}),
    "modal": Container(
        {"/": "<dialog id=modal style='width:800px'>FORM</dialog><script>$('modal').showModal()</script>"}
    ),
    "zoomed": Container({"/": "<div style='zoom:1.25'>FORM</div>"}),
    "shadow": Container({"/": "<div id=host><template shadowrootmode=open>FORM</template></div>"}),
    "slotted": Container({"/": "<div id=host><template shadowrootmode=open><slot></slot></template>FORM</div>"}),
    "frame": build_frame_container("margin:40px;border:6px solid"),
    "frame-cross-origin": build_frame_container("margin:40px", "http://localhost:PORT/form"),
    "frame-scaled": build_frame_container("transform:scale(.7);transform-origin:0 0"),
    "frame-scaled-cross-origin": build_frame_container("scale:.8", "http://localhost:PORT/form"),
    "frame-rotated": build_frame_container("rotate:180deg"),
    "frame-covered": build_frame_container("", sibling=FRAME_COVER),
    "frame-ambiguous": build_frame_container("height:300px", sibling=FRAME.format("/form", "height:300px")),
    "frame-nested": Container(
        {
            "/": FRAME.format("/outer", "width:1100px;height:740px;scale:.9"),
            "/outer": FRAME.format("/form", "margin:30px"),
            "/form": "FORM",
        },
        ("#frame", "#frame"),
    ),
}


@dataclass(frozen=True)
class Case:
    seed: int
    # The option of each dimension, such as `control:date`.
    features: list[str]
    pages: dict[str, str]
    workflow: Json

    def compute_digest(self) -> str:
        return hashlib.sha256(json.dumps([self.pages, self.workflow]).encode()).hexdigest()[:12]


def choose_option(seed: int, dimension: str, options: Iterable[str], default_percent: int) -> str:
    """Returns the first of `options` for `default_percent` of seeds, and otherwise the one with the lowest hash.

    A new option therefore changes only the cases that choose it, and the other recorded results stay valid.
    """

    def compute_hash(option: str) -> int:
        return int(hashlib.sha256(f"{seed}/{dimension}/{option}".encode()).hexdigest(), 16)

    default, *others = options
    return default if compute_hash("") % 100 < default_percent else min(others, key=compute_hash)


def generate_case(seed: int) -> Case:
    dimensions: dict[str, tuple[Iterable[str], int]] = {
        "control": (CONTROLS, 25),
        "button": (BUTTONS, 50),
        "obstacle": (OBSTACLES, 65),
        "container": (CONTAINERS, 65),
        "submission": (SUBMISSIONS, 75),
        "message": (MESSAGES, 70),
    }
    chosen = {name: choose_option(seed, name, *dimension) for name, dimension in dimensions.items()}
    control, button, obstacle = CONTROLS[chosen["control"]], BUTTONS[chosen["button"]], OBSTACLES[chosen["obstacle"]]
    container, message = CONTAINERS[chosen["container"]], MESSAGES[chosen["message"]]

    form = (
        f'<form id=form method=post onsubmit="{SUBMISSIONS[chosen["submission"]]}"><input type=hidden name=entry>'
        f"<div style='min-height:130px'>{control.html}</div>{obstacle.template.replace('BUTTON', button.html)}</form>"
        f"<div style='position:fixed;top:8px;right:8px'><div id=message hidden>{message or ''}</div>"
        "<div id=error hidden>Server error</div></div>"
    )
    pages = {path: HEAD + html.replace("FORM", form) for path, html in container.pages.items()}
    pages["/saved"] = HEAD + (message or "")

    expect = [{"kind": "text_present", "text": MESSAGE, "timeout_s": 2}] if message else []
    submit_step = {**click_on(button.locator, LABEL), "risk": "irreversible", "expect": expect}
    steps = json.loads(json.dumps([*control.steps, *obstacle.steps, submit_step]))
    for index, step in enumerate(steps):
        step["id"] = step["intent"] = f"{index}-{step['action']}"
        for anchor in filter(None, [step.get("anchor"), step.get("drag_end_anchor")]):
            anchor["structural"]["frame_path"] = list(container.frame_path) or None
            # OCR dominates a run's cost, so only shadow DOM, which OpenAdapt's locators cannot act in, has labels.
            if chosen["container"] != "shadow":
                del anchor["ocr_text"]
    features = [f"{name}:{option}" for name, option in chosen.items()]
    return Case(seed, features, pages, {"schema_version": 2, "name": "differential", "steps": steps})
