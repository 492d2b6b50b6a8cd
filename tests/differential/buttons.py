"""The button that submits a generated form: how it is located, and what obstructs it."""

from dataclasses import dataclass, field

from steps import Json, click_on, scroll_by

LABEL = "Save entry"
BUTTON = f"<button id=save class=primary data-testid=save>{LABEL}</button>"
TWO_ROWS = (
    "<table><tr><td>Adam Reed<td><button type=button onclick='log(0)'>Save entry</button>"
    f"<tr><td>Bea Moss<td>{BUTTON}</table>"
)
BY_ROLE = {"role": "button", "name": LABEL}


@dataclass(frozen=True)
class Button:
    locator: str | Json
    html: str = BUTTON


BUTTONS = {
    "id": Button("#save"),
    "missing": Button("#absent"),
    "invalid-selector": Button("button:nothing("),
    "ambiguous": Button("button", TWO_ROWS),
    "ambiguous-hidden": Button(".primary", f"<button class=primary hidden>Old</button>{BUTTON}"),
    "role": Button(BY_ROLE),
    "role-ambiguous": Button(BY_ROLE, TWO_ROWS),
    "role-case": Button({"role": "button", "name": "save entry"}),
    "role-uppercase": Button(BY_ROLE, f"<button id=save style='text-transform:uppercase'>{LABEL}</button>"),
    "role-aria-label": Button(BY_ROLE, f"<button id=save aria-label='{LABEL}'>OK</button>"),
    "role-labelledby": Button(
        BY_ROLE, "<i id=a hidden>Save</i><i id=b>entry</i><button id=save aria-labelledby='a b'>OK</button>"
    ),
    "role-icon": Button(BY_ROLE, f"<button id=save><i aria-hidden=true>+</i> {LABEL}<i hidden>now</i></button>"),
    "role-pseudo": Button(BY_ROLE, f"<style>#save::before{{content:'+'}}</style>{BUTTON}"),
    "role-blocks": Button(BY_ROLE, "<button id=save><div>Save</div><div>entry</div></button>"),
    "role-title": Button(BY_ROLE, f"<button id=save title='{LABEL}' style='width:40px;height:30px'></button>"),
    "role-input": Button(BY_ROLE, f"<input id=save type=submit value='{LABEL}'>"),
    "role-hidden-twin": Button(BY_ROLE, f"<div aria-hidden=true><button type=button>{LABEL}</button></div>{BUTTON}"),
    "role-link": Button(
        {"role": "link", "name": LABEL},
        "<a id=save href=# onclick=\"$('form').requestSubmit(); return false\">Save&nbsp;entry</a>",
    ),
    "role-engine": Button('role=button[name="save entry" i]'),
    "role-engine-regex": Button("role=button[name=/^Save/] >> nth=-1", TWO_ROWS),
    "text": Button("text=save ENT"),
    "text-exact": Button('text="Save entry"', f"<p>Save entry now</p>{BUTTON}"),
    "text-quoted": Button("'Save entry'"),
    "text-regex": Button("text=/^save\\s+entry$/i"),
    "has-text": Button('tr:has-text("bea moss") button', TWO_ROWS),
    "text-is": Button('tr:has(td:text-is("Bea Moss")) >> button', TWO_ROWS),
    "text-pseudo": Button('form :text("Save")'),
    "nth": Button("button >> nth=1", TWO_ROWS),
    "nth-match": Button(":nth-match(button, 2)", TWO_ROWS),
    "visible": Button(".primary:visible", f"<button class=primary hidden>Old</button>{BUTTON}"),
    "visible-engine": Button(".primary >> visible=true", f"<button class=primary hidden>Old</button>{BUTTON}"),
    "parent": Button("text=Bea Moss >> .. >> button", TWO_ROWS),
    "xpath": Button("(//button)[2]", TWO_ROWS),
    "xpath-chained": Button("tr >> nth=1 >> //button", TWO_ROWS),
    "test-id": Button("data-testid=save"),
    "right-of": Button('button:right-of(:text("Bea Moss")) >> nth=0', TWO_ROWS),
    "inner-span": Button("#save span", f"<button id=save><span>{LABEL}</span></button>"),
    "inert-span": Button("#save span", f"<button id=save><span style='pointer-events:none'>{LABEL}</span></button>"),
    "custom-element": Button(
        "#save",
        f"<x-button id=save onclick=\"$('form').requestSubmit()\"><template shadowrootmode=open><button><slot></slot></button></template>{LABEL}</x-button>",
    ),
}


@dataclass(frozen=True)
class Obstacle:
    """`template` has `BUTTON` where the button goes. `steps` run just before the click on it."""

    template: str
    steps: list[Json] = field(default_factory=list)


def build_cover(style: str) -> str:
    return f"<div style='position:relative'>BUTTON<div id=cover style='position:absolute;inset:0;{style}' onclick='log(id)'></div></div>"


def build_delayed(setup: str, change: str, template: str = "BUTTON") -> Obstacle:
    """Runs `setup` on load, and `change` 400 ms after the click that precedes the button's."""
    trigger = f'<div id=check style="width:200px" onclick="setTimeout(() => {{ {change} }}, 400)">Check</div>'
    return Obstacle(f"{trigger}{template}<script>onload = () => {{ {setup} }}</script>", [click_on("#check", "Check")])


def build_scripted(script: str, template: str = "BUTTON") -> Obstacle:
    return Obstacle(f"{template}<script>onload = () => {{ {script} }}</script>")


SPACER = "<div style='height:900px'></div>"
ORIGIN = "<div id=top style='width:200px'>Details</div>"

OBSTACLES = {
    "none": Obstacle("BUTTON"),
    "covered": Obstacle(build_cover("background:#246")),
    "covered-transparent": Obstacle(build_cover("")),
    "covered-passthrough": Obstacle(build_cover("pointer-events:none")),
    "covered-edge": Obstacle(build_cover("width:12px;background:#246")),
    "covered-briefly": build_delayed("", "$('cover').remove()", build_cover("background:#246")),
    "covered-on-hover": build_scripted(
        "$('save').onmouseover = () => $('cover').style.display = ''", build_cover("display:none")
    ),
    "disabled": build_scripted("$('save').setAttribute('disabled', '')"),
    "disabled-fieldset": Obstacle("<fieldset disabled>BUTTON</fieldset>"),
    "disabled-aria": build_scripted("$('save').ariaDisabled = true"),
    "disabled-aria-ancestor": Obstacle("<div role=group aria-disabled=true>BUTTON</div>"),
    "enabled-late": build_delayed("$('save').disabled = true", "$('save').disabled = false"),
    "fieldset-enabled-late": build_delayed(
        "", "$('set').disabled = false", "<fieldset id=set disabled>BUTTON</fieldset>"
    ),
    "shown-late": build_delayed("", "$('late').hidden = false", "<div id=late hidden>BUTTON</div>"),
    "inert": Obstacle("<div inert>BUTTON</div>"),
    "transparent": build_scripted("$('save').style.opacity = 0"),
    "transparent-ancestor": Obstacle("<div style='opacity:0'>BUTTON</div>"),
    "clipped": Obstacle("<div style='height:0;overflow:hidden'>BUTTON</div>"),
    "sliding-in": Obstacle(
        "<style>@keyframes slide{from{margin-left:300px}}</style><div style='animation:slide .6s'>BUTTON</div>"
    ),
    "class-on-hover": build_scripted("$('save').onmouseover = () => $('save').classList.add('hover')"),
    "shifted-on-hover": build_scripted(
        "$('save').onmouseover = () => $('gap').style.height = '90px'", "<div id=gap onclick='log(id)'></div>BUTTON"
    ),
    "below-fold": Obstacle(f"{SPACER}BUTTON"),
    "scrolled": Obstacle(
        f"{ORIGIN}{SPACER}BUTTON<div style='height:300px'></div>", [click_on("#top", "Details"), scroll_by(700)]
    ),
    "scrolled-smoothly": Obstacle(
        f"<style>html{{scroll-behavior:smooth}}</style><div id=top style='width:200px' onclick=\"$('save').scrollIntoView()\">Details</div>{SPACER}BUTTON",
        [click_on("#top", "Details")],
    ),
    "scrolled-too-little": Obstacle(f"{ORIGIN}{SPACER}BUTTON", [click_on("#top", "Details"), scroll_by(40)]),
    "scrolled-pane": Obstacle(
        f"<div style='height:150px;overflow:auto'>{ORIGIN}<div style='height:300px'></div>BUTTON<div style='height:60px'></div></div>",
        [click_on("#top", "Details"), scroll_by(300)],
    ),
}
