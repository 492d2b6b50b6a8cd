//! Sends input through the real pointer and keyboard, and only while it would reach the given window.

use std::time::{Duration, Instant};

use x11rb::protocol::xproto::Window;

use super::x11::{X11Display, X11Event};
use crate::base::Point;
use crate::drivers::desktop::connection::{Interrupt, count_notches};
use crate::drivers::desktop::keys::DesktopKey;
use crate::drivers::{DeviceInput, MouseButton};
use crate::engine::{Delivery, InputRefusal};

const ACTIVATION_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause between two characters, or two notches, after which the focus and the interrupt are checked again.
const EVENT_INTERVAL: Duration = Duration::from_millis(5);
const LEFT_BUTTON: u8 = 1;
const RIGHT_BUTTON: u8 = 3;
/// The buttons of the wheel: left and right, then up and down.
const WHEEL_BUTTONS: [[u8; 2]; 2] = [[6, 7], [4, 5]];

pub(super) struct PhysicalInput<'a> {
    pub display: &'a X11Display,
    pub window: Window,
    /// The position of the frame on the screen.
    pub origin: Point,
    /// Where the wheel turns if no step has placed the pointer.
    pub default_point: Point,
    pub interrupt: &'a Interrupt,
}

fn build_click(button: u8) -> [X11Event; 2] {
    [X11Event::Button(button, true), X11Event::Button(button, false)]
}

impl PhysicalInput<'_> {
    /// Returns once the window has the focus, or at the timeout.
    pub fn activate_window(&self) {
        let deadline = Instant::now() + ACTIVATION_TIMEOUT;
        if !self.has_focus() && self.display.activate_window(self.window).is_ok() {
            while !self.has_focus() && Instant::now() < deadline && self.interrupt.sleep_for(EVENT_INTERVAL) {}
        }
    }

    fn has_focus(&self) -> bool {
        self.display.find_focused_window() == Some(self.window)
    }

    fn build_move(&self, [x, y]: Point) -> Result<X11Event, InputRefusal> {
        let point = [x + self.origin[0], y + self.origin[1]];
        let is_inside = self.display.is_point_in_window(point, self.window);
        is_inside.then_some(X11Event::Move(point)).ok_or(InputRefusal::OutsideWindow)
    }

    fn build_chords(&self, chords: impl Iterator<Item = Vec<DesktopKey>>) -> Result<Vec<Vec<X11Event>>, InputRefusal> {
        let keyboard = self.display.read_keyboard_map().map_err(|_| InputRefusal::UnmappedKey)?;
        let build_chord = |keys: Vec<DesktopKey>| {
            let key_codes = keyboard.list_key_codes(&keys).ok_or(InputRefusal::UnmappedKey)?;
            let releases = key_codes.iter().rev().map(|key_code| X11Event::Key(*key_code, false));
            Ok(key_codes.iter().map(|key_code| X11Event::Key(*key_code, true)).chain(releases).collect())
        };
        chords.map(build_chord).collect()
    }

    /// Returns the events of `input` in batches. No batch leaves a key or a button pressed.
    fn build_batches(&self, input: DeviceInput) -> Result<Vec<Vec<X11Event>>, InputRefusal> {
        Ok(match input {
            DeviceInput::Move(point) => vec![vec![self.build_move(point)?]],
            DeviceInput::Click { point, button, click_count } => {
                let button = if button == MouseButton::Left { LEFT_BUTTON } else { RIGHT_BUTTON };
                let clicks = (0..click_count).flat_map(|_| build_click(button));
                vec![std::iter::once(self.build_move(point)?).chain(clicks).collect()]
            }
            DeviceInput::Drag { from, to } => {
                let [press, release] = build_click(LEFT_BUTTON);
                let middle = X11Event::Move([0, 1].map(|axis| (from[axis] + to[axis]) / 2 + self.origin[axis]));
                vec![vec![self.build_move(from)?, press, middle, self.build_move(to)?, release]]
            }
            DeviceInput::Scroll { point, dx, dy } => {
                let position = self.build_move(point).or_else(|_| self.build_move(self.default_point))?;
                let build_notches = |(distance, buttons): (i64, [u8; 2])| {
                    let [press, release] = build_click(buttons[usize::from(distance > 0)]);
                    vec![vec![position, press, release]; count_notches(distance).unsigned_abs() as usize]
                };
                [dx, dy].into_iter().zip(WHEEL_BUTTONS).flat_map(build_notches).collect()
            }
            DeviceInput::Text(text) => self.build_chords(
                text.replace("\r\n", "\n").chars().map(|character| vec![DesktopKey::from_char(character)]),
            )?,
            DeviceInput::Key(chord) => {
                self.build_chords(std::iter::once(DesktopKey::parse_chord(chord).ok_or(InputRefusal::UnmappedKey)?))?
            }
        })
    }

    pub fn send_input(&self, input: DeviceInput) -> Result<Delivery, InputRefusal> {
        if !self.has_focus() {
            let title = self.display.find_focused_window().map(|window| self.display.read_title(window));
            return Err(
                title.map_or(InputRefusal::FocusChanged, |title| InputRefusal::OtherWindow { name: title.into() })
            );
        }
        if self.display.has_active_modifier().unwrap_or(true) {
            return Err(InputRefusal::ModifierActive);
        }
        let is_sent = self.build_batches(input)?.iter().enumerate().all(|(index, events)| {
            (index == 0 || self.interrupt.sleep_for(EVENT_INTERVAL) && self.has_focus())
                && self.display.send_events(events).is_ok()
        });
        Ok(if is_sent { Delivery::Received } else { Delivery::Uncertain })
    }
}
