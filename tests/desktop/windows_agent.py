"""OpenAdapt's Windows agent on an X11 desktop. Its protocol, searches and fingerprints are those of openadapt-flow;
AT-SPI stands in for UI Automation, and xdotool for pyautogui.

Usage: windows_agent.py TOKEN CERTIFICATE_FILE KEY_FILE. It prints its port.
"""

import contextlib
import io
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import gi
from openadapt_flow.backends.win_agent import server
from PIL import ImageGrab

gi.require_version("Atspi", "2.0")
from gi.repository import Atspi

CONTROL_TYPES = {
    "frame": "WindowControl",
    "dialog": "WindowControl",
    "push button": "ButtonControl",
    "text": "EditControl",
    "list item": "ListItemControl",
}


class Control:
    """An AT-SPI node, with the members of a UI Automation control that the agent reads."""

    def __init__(self, node):
        self.node = node
        self.ControlTypeName = CONTROL_TYPES.get(node.get_role_name(), "PaneControl")
        self.AutomationId = node.get_accessible_id()

    def has_state(self, state):
        self.node.clear_cache()
        return self.node.get_state_set().contains(state)

    def iter_descendants(self):
        for child in self.GetChildren():
            yield child
            yield from child.iter_descendants()

    @property
    def Name(self):
        return self.node.get_name()

    @property
    def BoundingRectangle(self):
        box = self.node.get_extents(Atspi.CoordType.SCREEN)
        return SimpleNamespace(left=box.x, top=box.y, right=box.x + box.width, bottom=box.y + box.height)

    def GetParentControl(self):
        parent = self.node.get_parent()
        return parent and get_control(parent)

    def GetChildren(self):
        self.node.clear_cache()
        return [get_control(self.node.get_child_at_index(index)) for index in range(self.node.get_child_count())]

    def GetValuePattern(self):
        return SimpleNamespace(Value=Atspi.Text.get_text(self.node, 0, -1))

    def GetInvokePattern(self):
        if not self.has_state(Atspi.StateType.ENABLED):
            raise RuntimeError("the element is not enabled")
        return SimpleNamespace(Invoke=lambda: self.node.do_action(0))

    def SetFocus(self):
        return self.node.grab_focus()


@cache
def get_control(node):
    """The agent compares controls by identity."""
    return Control(node)


def list_controls():
    applications = get_control(Atspi.get_desktop(0)).GetChildren()
    return [control for application in applications for control in application.iter_descendants()]


def find_control_at(x, y):
    def contains_point(control):
        box = control.BoundingRectangle
        return box.left <= x < box.right and box.top <= y < box.bottom

    return next(filter(contains_point, reversed(list_controls())), None)


def run_xdotool(*arguments):
    subprocess.run(["xdotool", *map(str, arguments)], check=True)


def grab_screen():
    png = io.BytesIO()
    ImageGrab.grab().save(png, "PNG", compress_level=1)
    return png.getvalue()


sys.modules["pyautogui"] = SimpleNamespace(
    click=lambda x, y, button: run_xdotool("mousemove", x, y, "click", 1),
    write=lambda text, interval: run_xdotool("type", "--delay", round(interval * 1000), "--", text),
)
sys.modules["uiautomation"] = SimpleNamespace(
    UIAutomationInitializerInThread=contextlib.nullcontext,
    GetRootControl=lambda: get_control(Atspi.get_desktop(0)),
    ControlFromPoint=find_control_at,
    GetFocusedControl=lambda: next((each for each in list_controls() if each.has_state(Atspi.StateType.FOCUSED)), None),
)
token, certificate_file, key_file = sys.argv[1:]
config = server.AgentConfig(port=0, token=token, certfile=certificate_file, keyfile=key_file)
agent = server.create_server(config, grab_fn=grab_screen)
print(agent.server_port, flush=True)
agent.serve_forever()
