"""Builds the JSON of workflow steps."""

from typing import Any

Json = dict[str, Any]

STEP_TIMEOUT_SECONDS = 2


def build_anchor(locator: str | Json, label: str | None = None) -> Json:
    """Returns an anchor for `locator`, a selector or a structural locator. `label` is its text on the screen."""
    return {
        "template": "templates/none.png",
        "region": [60, 380, 80, 40],
        "click_point": [100, 400],
        "structural": {"selector": locator} if isinstance(locator, str) else dict(locator),
        "ocr_text": label,
    }


def build_step(action: str, locator: str | Json | None = None, label: str | None = None, **fields: Any) -> Json:
    anchor = {"anchor": build_anchor(locator, label)} if locator else {}
    return {"action": action, "timeout_s": STEP_TIMEOUT_SECONDS, **anchor, **fields}


def click_on(locator: str | Json, label: str | None = None) -> Json:
    return build_step("click", locator, label)


def type_text(text: str, locator: str | Json | None = "#field") -> Json:
    return build_step("type", locator, "Customer", text=text)


def press_key(chord: str) -> Json:
    return build_step("key", key=chord)


def scroll_by(distance: int) -> Json:
    return build_step("scroll", scroll_dx=0, scroll_dy=distance)
