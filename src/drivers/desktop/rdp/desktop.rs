//! Converts inputs to RDP's events. Text is sent as Unicode characters, and a chord as US scancodes.

use std::path::Path;
use std::time::{Duration, Instant};

use ironrdp::input::{self, MousePosition, Operation, Scancode, WheelRotations};

use super::handshake::{NETWORK_TIMEOUT, establish_connection};
use super::session::RdpSession;
use crate::base::{Error, ErrorKind, Point, Result};
use crate::drivers::desktop::connection::{
    Accessibility, DesktopConnection, DesktopFrame, FrameContent, InputRequest, Interrupt, count_notches,
};
use crate::drivers::desktop::keys::DesktopKey;
use crate::drivers::{DeviceInput, MouseButton};
use crate::engine::{Cause, Delivery, InputRefusal, Secrets};
use crate::services::{FrameContract, RdpTarget};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The pause between two characters, or two notches, in which an interrupt stops the input.
const EVENT_INTERVAL: Duration = Duration::from_millis(5);
const UNITS_PER_NOTCH: i16 = 120;

pub(in crate::drivers::desktop) struct RemoteDesktop {
    session: RdpSession,
    frame_contract: Option<FrameContract>,
    interrupt: Interrupt,
    /// `None` until the pointer has been moved.
    pointer: Option<Point>,
}

fn build_move([x, y]: Point) -> Operation {
    Operation::MouseMove(MousePosition { x: x as u16, y: y as u16 })
}

fn build_character(character: char) -> Vec<Operation> {
    match DesktopKey::from_char(character) {
        key if character.is_control() => build_chord(&[key]).unwrap_or_default(),
        _ => vec![Operation::UnicodeKeyPressed(character), Operation::UnicodeKeyReleased(character)],
    }
}

/// Returns `None` if one of `keys` has no scancode.
fn build_chord(keys: &[DesktopKey]) -> Option<Vec<Operation>> {
    let scancodes: Vec<_> = keys.iter().map(|key| key.scancode.map(Scancode::from_u16)).collect::<Option<_>>()?;
    let releases = scancodes.iter().rev().copied().map(Operation::KeyReleased);
    Some(scancodes.iter().copied().map(Operation::KeyPressed).chain(releases).collect())
}

impl RemoteDesktop {
    /// Returns once the server has drawn something other than one colour.
    pub fn connect_host(target: &RdpTarget, pin_directory: &Path, interrupt: Interrupt) -> Result<Self> {
        let build_error =
            |cause: String| Error::new(ErrorKind::Driver, format!("cannot use {}: {cause}", target.address));
        let session = RdpSession::from_connection(establish_connection(target, pin_directory)?);
        let session = session.map_err(|cause| build_error(cause.to_string()))?;
        let deadline = Instant::now() + NETWORK_TIMEOUT;
        loop {
            let image = session.copy_image();
            if let Some(error) = session.find_error() {
                return Err(build_error(error).with_hint("check rdp_username and rdp_password in the deployment file"));
            }
            let is_drawn = image.get(3..) != image.get(..image.len().saturating_sub(3));
            if is_drawn || Instant::now() >= deadline || !interrupt.sleep_for(POLL_INTERVAL) {
                return Ok(Self { session, frame_contract: target.frame_contract.clone(), interrupt, pointer: None });
            }
        }
    }

    /// Returns the messages of `input`. None leaves a key or a button pressed.
    fn build_messages(&mut self, input: DeviceInput) -> Result<Vec<Vec<Operation>>, InputRefusal> {
        let [press, release] = [Operation::MouseButtonPressed, Operation::MouseButtonReleased];
        Ok(match input {
            DeviceInput::Move(point) => vec![vec![build_move(*self.pointer.insert(point))]],
            DeviceInput::Click { point, button, click_count } => {
                let button =
                    if button == MouseButton::Left { input::MouseButton::Left } else { input::MouseButton::Right };
                let clicks = (0..click_count).flat_map(|_| [press(button), release(button)]);
                vec![std::iter::once(build_move(*self.pointer.insert(point))).chain(clicks).collect()]
            }
            DeviceInput::Drag { from, to } => {
                let button = input::MouseButton::Left;
                let middle = [(from[0] + to[0]) / 2, (from[1] + to[1]) / 2];
                let end = build_move(*self.pointer.insert(to));
                vec![vec![build_move(from), press(button), build_move(middle), end, release(button)]]
            }
            DeviceInput::Text(text) => text.replace("\r\n", "\n").chars().map(build_character).collect(),
            DeviceInput::Key(chord) if let Ok(character) = chord.parse() => vec![build_character(character)],
            DeviceInput::Key(chord) => {
                let operations = DesktopKey::parse_chord(chord).and_then(|keys| build_chord(&keys));
                vec![operations.ok_or(InputRefusal::UnmappedKey)?]
            }
            DeviceInput::Scroll { dx: 0, dy, .. } => {
                let (width, height) = self.session.copy_image().dimensions();
                let point = *self.pointer.get_or_insert([i64::from(width / 2), i64::from(height / 2)]);
                let rotation =
                    WheelRotations { is_vertical: true, rotation_units: -UNITS_PER_NOTCH * dy.signum() as i16 };
                vec![
                    vec![build_move(point), Operation::WheelRotations(rotation)];
                    count_notches(dy).unsigned_abs() as usize
                ]
            }
            DeviceInput::Scroll { .. } => return Err(InputRefusal::HorizontalScroll),
        })
    }
}

impl DesktopConnection for RemoteDesktop {
    fn grab_frame(&mut self) -> Result<DesktopFrame, String> {
        self.session.find_error().map_or_else(|| Ok(DesktopFrame { image: self.session.copy_image(), png: None }), Err)
    }

    fn get_poll_interval(&self) -> Duration {
        POLL_INTERVAL
    }

    fn prepare_capture(&mut self) {}

    fn describe_frame(&mut self, _: &Secrets) -> FrameContent {
        FrameContent::default()
    }

    fn get_frame_contract(&self) -> Option<&FrameContract> {
        self.frame_contract.as_ref()
    }

    fn deliver_input(&mut self, request: InputRequest) -> Delivery {
        if let Some(error) = self.session.find_error() {
            return Delivery::from_stop(Cause::DriverLost { error: error.into() });
        }
        let messages = match self.build_messages(request.input) {
            Ok(messages) => messages,
            Err(refusal) => return refusal.into(),
        };
        let is_sent = messages.into_iter().enumerate().all(|(index, operations)| {
            (index == 0 || self.interrupt.sleep_for(EVENT_INTERVAL)) && self.session.send_operations(operations)
        });
        if is_sent { Delivery::Received } else { Delivery::Uncertain }
    }

    fn get_accessibility(&mut self) -> Option<&mut dyn Accessibility> {
        None
    }
}
