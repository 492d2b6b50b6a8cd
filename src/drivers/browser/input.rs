//! Converts a `DeviceInput` to CDP mouse and keyboard events.

use serde_json::{Value, json};

use super::keyboard::{KeyDefinition, build_key_events};
use crate::base::Point;
use crate::drivers::{DeviceInput, MouseButton};

pub(super) type CdpInputEvent = (&'static str, Value);

fn build_chord_events(keys: &[&KeyDefinition]) -> Vec<CdpInputEvent> {
    build_key_events(keys).into_iter().map(|event| ("Input.dispatchKeyEvent", event)).collect()
}

/// `button` is down after the event, unless the event releases it.
fn build_mouse_event(event_type: &str, [x, y]: Point, button: Option<MouseButton>, click_count: u32) -> CdpInputEvent {
    let (button_name, button_bit) = match button {
        Some(MouseButton::Left) => ("left", 1),
        Some(MouseButton::Right) => ("right", 2),
        None => ("none", 0),
    };
    let buttons = if event_type == "mouseReleased" { 0 } else { button_bit };
    let force = if buttons == 0 { 0.0 } else { 0.5 };
    let event = json!({"type": event_type, "x": x, "y": y, "button": button_name, "buttons": buttons, "force": force, "clickCount": click_count});
    ("Input.dispatchMouseEvent", event)
}

pub(super) fn build_hover_event(point: Point) -> CdpInputEvent {
    build_mouse_event("mouseMoved", point, None, 0)
}

/// `hover_point` is where the pointer has just been moved, if it has.
pub(super) fn build_input_events(input: DeviceInput, hover_point: Option<Point>) -> Vec<CdpInputEvent> {
    match input {
        DeviceInput::Click { point, button, click_count } => {
            let button_events = (1..=click_count).flat_map(|count| {
                ["mousePressed", "mouseReleased"]
                    .map(|event_type| build_mouse_event(event_type, point, Some(button), count))
            });
            (hover_point != Some(point)).then(|| build_hover_event(point)).into_iter().chain(button_events).collect()
        }
        DeviceInput::Move(point) => vec![build_hover_event(point)],
        // A page treats the first move as the start of a drag, and only a later one as a drag over the target.
        DeviceInput::Drag { from, to } => {
            let button = Some(MouseButton::Left);
            vec![
                build_hover_event(from),
                build_mouse_event("mousePressed", from, button, 1),
                build_mouse_event("mouseMoved", [0, 1].map(|axis| from[axis].midpoint(to[axis])), button, 0),
                build_mouse_event("mouseMoved", to, button, 0),
                build_mouse_event("mouseMoved", to, button, 0),
                build_mouse_event("mouseReleased", to, button, 1),
            ]
        }
        DeviceInput::Text(text) => {
            let build_char_events = |character| match KeyDefinition::from_char(character) {
                Some(key) => build_chord_events(&[key]),
                None => vec![("Input.insertText", json!({"text": character}))],
            };
            text.chars().flat_map(build_char_events).collect()
        }
        DeviceInput::Key(chord) => build_chord_events(&KeyDefinition::parse_chord(chord).unwrap_or_default()),
        DeviceInput::Scroll { point, dx, dy } => {
            let (method, mut event) = build_mouse_event("mouseWheel", point, None, 0);
            event["deltaX"] = json!(dx);
            event["deltaY"] = json!(dy);
            vec![(method, event)]
        }
    }
}
