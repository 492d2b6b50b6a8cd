"""A GTK 3 form that stores notes in SQLite, and logs each button press there.

Usage: form_app.py DATABASE [FAULT...]. It prints a line once its window is shown.
"""

import sqlite3
import sys
from contextlib import closing

import gi

gi.require_version("Atk", "1.0")
gi.require_version("Gtk", "3.0")
from gi.repository import GLib

# GTK reads the application's name for the accessibility bus when it is loaded.
GLib.set_prgname("stockroom")
from gi.repository import Atk, Gtk

DATABASE, *FAULTS = sys.argv[1:]
ITEMS = [("Brass hinges", "Aisle north"), ("Copper wire", "Aisle south")]


def execute_statement(statement, *values):
    with closing(sqlite3.connect(DATABASE)) as connection, connection:
        connection.execute(statement, values)


def build_button(label, accessible_id, on_click):
    def handle_click(_):
        execute_statement("INSERT INTO presses VALUES (?)", accessible_id)
        on_click()

    button = Gtk.Button(label=label, width_request=140)
    button.get_accessible().set_accessible_id(accessible_id)
    button.connect("clicked", handle_click)
    return button


def build_box(*widgets, orientation=Gtk.Orientation.HORIZONTAL, role=Atk.Role.FILLER):
    box = Gtk.Box(spacing=20, orientation=orientation)
    box.get_accessible().set_role(role)
    for widget in widgets:
        box.add(widget)
    return box


class Form(Gtk.Window):
    def __init__(self):
        super().__init__(title="Stockroom", border_width=20, resizable=False)
        self.item = ""
        self.clock, self.status = Gtk.Label(width_request=80), Gtk.Label(label="Choose an item", xalign=0)
        self.note = Gtk.Entry(width_request=420, editable="read-only" not in FAULTS)
        self.note.get_accessible().set_accessible_id("note")
        self.note.connect("activate", lambda _: self.save_note())
        items = ITEMS[::-1] if "reordered" in FAULTS else ITEMS
        rows = [self.build_row(index, *item) for index, item in enumerate(items)]
        save_buttons = [build_button("Save", "save", self.save_note) for _ in range(1 + ("twin" in FAULTS))]
        save_buttons[0].set_sensitive("disabled" not in FAULTS)
        vertical = Gtk.Orientation.VERTICAL
        heading = build_box(Gtk.Label(label="Items in stock", width_request=420, xalign=0), self.clock)
        item_list = build_box(*rows, orientation=vertical, role=Atk.Role.LIST)
        self.add(build_box(heading, item_list, self.status, self.note, build_box(*save_buttons), orientation=vertical))
        self.move(40, 40)

    def build_row(self, index, name, aisle):
        labels = [Gtk.Label(label=text, width_request=170, xalign=0) for text in (name, aisle)]
        button = build_button("Open", f"open-{index + 1}", lambda: self.open_item(name))
        return build_box(*labels, button, role=Atk.Role.LIST_ITEM)

    def advance_clock(self):
        self.clock.set_text(f"{GLib.get_monotonic_time() // 50_000 % 1000:03}")
        return GLib.SOURCE_CONTINUE

    def open_item(self, name):
        self.item = name
        self.status.set_text(f"Editing {name}")
        if "dialog" in FAULTS:
            dialog = Gtk.Dialog(transient_for=self, modal=True, title="Recall notice")
            dialog.get_content_area().add(Gtk.Label(label="This batch was recalled", margin=20))
            dialog.get_content_area().add(build_button("Dismiss", "dismiss", dialog.destroy))
            dialog.show_all()

    def save_note(self):
        execute_statement("INSERT INTO notes VALUES (NULL, ?, ?)", self.item, self.note.get_text())
        self.note.set_text("")
        self.status.set_text("Written to the ledger")


execute_statement("CREATE TABLE notes (id INTEGER PRIMARY KEY, item TEXT, note TEXT)")
execute_statement("CREATE TABLE presses (id TEXT)")
settings = Gtk.Settings.get_default().props
settings.gtk_cursor_blink = settings.gtk_enable_animations = False
settings.gtk_font_name = "DejaVu Sans 14"
form = Form()
form.show_all()
if "clock" in FAULTS:
    GLib.timeout_add(50, form.advance_clock)
GLib.timeout_add(300, lambda: print("ready", flush=True))
Gtk.main()
