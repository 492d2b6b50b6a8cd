"""The controls that a generated program fills in. The page submits `value` of `#field`, and all that `log` was given."""

from dataclasses import dataclass

from steps import Json, build_anchor, build_step, click_on, press_key, type_text


@dataclass(frozen=True)
class Control:
    html: str
    steps: list[Json]


def build_input(attributes: str = "") -> str:
    return f"<input id=field placeholder=Customer {attributes}>"


def build_key_logger(*chords: str) -> Control:
    handler = "log([event.key, event.code, event.keyCode, event.location, event.shiftKey, event.ctrlKey, event.altKey].join())"
    return Control(build_input(f'onkeydown="{handler}"'), [type_text("ab"), *map(press_key, chords)])


def build_autocomplete(delay_ms: int, steps: list[Json]) -> Control:
    """A field whose suggestions are fetched `delay_ms` after the last key. Until then, the previous ones remain."""
    script = """
    const names = ['Ada Stone', 'Adam Reed', 'Bea Moss'];
    let timer;
    const choose = (name) => { $('field').value = name; $('list').innerHTML = ''; };
    const suggest = () => fetch('/delay?ms=30').then(() => $('list').innerHTML = names
      .filter((name) => name.startsWith($('field').value))
      .map((name) => `<div role=option onclick="choose(textContent)">${name}</div>`).join(''));
    """
    attributes = (
        f'role=combobox onfocus="suggest()" oninput="clearTimeout(timer); timer = setTimeout(suggest, {delay_ms})" '
        "onkeydown=\"if (event.key == 'Enter') { event.preventDefault(); choose($('list').firstChild.textContent) }\""
    )
    return Control(f"<script>{script}</script>{build_input(attributes)}<div id=list role=listbox></div>", steps)


SELECT = (
    '<select id=field onchange="log(value)"><option>None<option>East<option>North Annex<option>North Wing'
    "<option disabled>West</select>"
)
POINTER_LOGGER = (
    '<div id=field style="width:200px" onmousedown="log([event.type, event.button, event.buttons, event.detail].join())" '
    'onpointerdown="log(event.pressure)" ondblclick="log(event.type)" oncontextmenu="log(event.type); return false">Customer</div>'
)
DROP_ZONE = '<div id=zone style="width:200px;height:60px;border:1px solid" {}>Archive</div>'
DRAG_STEP = build_step("drag", "#field", "Customer", drag_end_anchor=build_anchor("#zone", "Archive"))

CONTROLS = {
    "text": Control(build_input(), [type_text("Ada Stone")]),
    "punctuation": Control(build_input(), [type_text('a_B-1 <&> "q" ~`|\\{}?')]),
    "unicode": Control(build_input(), [type_text("Zoë 李 😀")]),
    "typed-tab": Control(build_input() + "<input>", [type_text("Ada\tStone")]),
    "prefilled": Control(build_input("value=Dr"), [type_text(" Stone")]),
    "prefilled-long": Control(build_input("value='Doctor Ada Stone of North Wing'"), [type_text("xy")]),
    "select-all": Control(
        build_input("value=Old"), [click_on("#field", "Old"), press_key("Control+a"), type_text("Newer", None)]
    ),
    "select-on-focus": Control(build_input('value=Old onclick="select()"'), [type_text("Newer")]),
    "cleared": Control(
        build_input("value=Old"),
        [click_on("#field", "Old"), press_key("ControlOrMeta+KeyA"), press_key("Backspace"), type_text("Newer", None)],
    ),
    "textarea": Control("<textarea id=field placeholder=Customer></textarea>", [type_text("First\nSecond")]),
    "editable": Control(
        "<div id=field contenteditable style='border:1px solid;width:300px'></div>", [type_text("Ada Stone")]
    ),
    "editable-paragraph": Control(
        "<div id=field contenteditable style='border:1px solid;width:300px'><p><br></p></div>", [type_text("Ada")]
    ),
    "password": Control(build_input("type=password"), [type_text("pass word")]),
    "number": Control(build_input("type=number step=any"), [type_text("12.50")]),
    "number-letters": Control(build_input("type=number"), [type_text("1,200 kg")]),
    "email": Control(build_input("type=email"), [type_text("ada@example.org")]),
    "email-invalid": Control(build_input("type=email"), [type_text("ada at example")]),
    "required-empty": Control(build_input("required"), []),
    "date": Control(build_input("type=date"), [type_text("03042031")]),
    "date-iso": Control(build_input("type=date"), [type_text("2031-03-04")]),
    "date-keys": Control(
        "<input id=first placeholder=Customer>" + build_input("type=date"),
        [click_on("#first", "Customer"), press_key("Tab"), *map(press_key, "342031")],
    ),
    "time": Control(build_input("type=time"), [type_text("0930A")]),
    "checkbox": Control(build_input("type=checkbox"), [click_on("#field")]),
    "checkbox-label": Control(
        "<label id=label><input id=field type=checkbox hidden>Customer</label>", [click_on("#label", "Customer")]
    ),
    "checkbox-transparent": Control(
        "<label><input id=field type=checkbox style='opacity:0'>Urgent</label>", [click_on("#field")]
    ),
    "radio": Control(
        "<label><input type=radio name=r checked>Low</label><label><input id=field type=radio name=r>High</label>",
        [click_on({"role": "radio", "name": "High"}, "High")],
    ),
    "range": Control(build_input("type=range max=10 value=0"), [click_on("#field"), press_key("ArrowRight")]),
    "select": Control(SELECT, [type_text("East")]),
    "select-enter": Control(SELECT, [type_text("North Wing"), press_key("Enter")]),
    "select-prefix": Control(SELECT, [type_text("Ea"), press_key("Enter")]),
    "select-disabled-option": Control(SELECT, [type_text("West"), press_key("Enter")]),
    "select-arrows": Control(SELECT, [click_on("#field", "None"), press_key("ArrowDown"), press_key("Enter")]),
    "listbox": Control(
        SELECT.replace("<select", "<select size=5"), [click_on({"role": "option", "name": "East"}, "East")]
    ),
    "datalist": Control(
        build_input("list=names") + "<datalist id=names><option>Ada Stone</datalist>", [type_text("Ada")]
    ),
    "autocomplete-click": build_autocomplete(0, [type_text("Bea"), click_on({"role": "option", "name": "Bea Moss"})]),
    "autocomplete-enter": build_autocomplete(0, [type_text("Bea"), press_key("Enter")]),
    "autocomplete-debounced": build_autocomplete(250, [type_text("Bea"), press_key("Enter")]),
    "inline-completion": Control(
        build_input(
            "oninput=\"const n = value.length; if ('Ada Stone'.startsWith(value)) { value = 'Ada Stone'; setSelectionRange(n, 9) }\""
        ),
        [type_text("Ada")],
    ),
    "masked": Control(
        build_input("oninput=\"value = value.replace(/^(\\d{3})(\\d)/, '$1-$2')\""), [type_text("5550104")]
    ),
    "uppercased": Control(build_input('oninput="value = value.toUpperCase()"'), [type_text("stone")]),
    "formatted-on-blur": Control(build_input('onblur="value = Number(value).toFixed(2)"'), [type_text("12")]),
    "maxlength": Control(build_input("maxlength=4"), [type_text("Ada Stone")]),
    "readonly": Control(build_input("readonly"), [type_text("Ada Stone")]),
    "disabled": Control(build_input("disabled"), [type_text("Ada Stone")]),
    "replaced-on-focus": Control(
        build_input('onclick="const copy = cloneNode(); copy.onclick = null; replaceWith(copy); copy.focus()"'),
        [type_text("Ada Stone")],
    ),
    "auto-advance": Control(
        build_input("oninput=\"if (value.length == 3) $('next').focus()\"") + "<input id=next>", [type_text("123")]
    ),
    "focus-stolen": Control(
        build_input("onclick=\"$('other').focus()\"") + '<input id=other oninput="log(value)">', [type_text("Ada")]
    ),
    "focus-stolen-after-click": Control(
        build_input("onclick=\"$('other').focus()\"") + '<input id=other oninput="log(value)">',
        [click_on("#field", "Customer"), type_text("Ada", None)],
    ),
    "focus-refused": Control(build_input('onmousedown="return false"'), [type_text("Ada Stone")]),
    "label": Control("<label id=label for=field>Customer</label> <input id=field>", [type_text("Ada Stone", "#label")]),
    "wrapper": Control(
        "<div id=box style='width:700px;border:1px solid' onclick=\"$('field').focus()\">" + build_input() + "</div>",
        [type_text("Ada Stone", "#box")],
    ),
    "search-popup": Control(
        "<div id=box style='width:200px' onclick=\"$('field').hidden = false; $('field').focus()\">Customer</div><input id=field hidden>",
        [click_on("#box", "Customer"), type_text("Ada", None)],
    ),
    "tab-order": Control(
        "<input id=first placeholder=Customer><input id=field>",
        [type_text("One", "#first"), press_key("Tab"), type_text("Two", None)],
    ),
    "role-textbox": Control(
        "<label>Customer <input id=field></label>", [type_text("Ada", {"role": "textbox", "name": "Customer"})]
    ),
    "role-placeholder": Control(build_input(), [type_text("Ada", {"role": "textbox", "name": "Customer"})]),
    "role-password": Control(
        "<label>Customer <input id=field type=password></label>",
        [type_text("Ada", {"role": "textbox", "name": "Customer"})],
    ),
    "role-search": Control(
        "<label>Customer <input id=field type=search></label>",
        [type_text("Ada", {"role": "textbox", "name": "Customer"})],
    ),
    "key-codes": build_key_logger("KeyC", "Shift+KeyD", "Digit1", "Shift+Digit2", "Shift+Minus", "Space"),
    "key-shifted": build_key_logger("Shift+a", "A", "Shift+1", "!", "Control+Shift+k", "Alt+x"),
    "key-numpad": build_key_logger("Numpad4", "Shift+Numpad7", "NumpadAdd", "NumpadDecimal", "ShiftRight+KeyE"),
    "key-named": build_key_logger("home", "Shift+End", "F2", "Insert", "CapsLock", "esc", "ctrl+ArrowLeft"),
    "key-unknown": build_key_logger("Del"),
    "double-click": Control(POINTER_LOGGER, [build_step("double_click", "#field", "Customer")]),
    "right-click": Control(POINTER_LOGGER, [build_step("right_click", "#field", "Customer")]),
    "drag-native": Control(
        "<div id=field draggable=true style='width:200px'>Customer</div>"
        + DROP_ZONE.format("ondragover='return false' ondrop='log(event.type)'"),
        [DRAG_STEP],
    ),
    "drag-pointer": Control(
        "<div id=field style='width:200px;user-select:none'>Customer</div>"
        + DROP_ZONE.format("onmousemove='window.buttons ||= event.buttons' onmouseup='log(window.buttons)'"),
        [DRAG_STEP],
    ),
    "hover-menu": Control(
        "<style>#menu:not(:hover) #field{display:none}</style><div id=menu style='width:200px'><div id=title>Customer</div><div id=field onclick='log(id)'>Archive</div></div>",
        [click_on("#title", "Customer"), click_on("#field", "Archive")],
    ),
}
