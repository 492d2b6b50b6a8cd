//! A Windows desktop behind OpenAdapt's agent: its frames, and its inputs with their guards.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::agent::{ActionError, AgentClient, Receipt};
use super::automation::{UiaClient, UiaElement};
use crate::base::{Error, ErrorKind, Point, Result};
use crate::drivers::desktop::connection::{
    Accessibility, DesktopConnection, DesktopFrame, FrameContent, InputRequest, Interrupt, count_notches,
};
use crate::drivers::desktop::keys::DesktopKey;
use crate::drivers::{DeviceInput, MouseButton};
use crate::engine::{Delivery, InputRefusal, Secrets};
use crate::services::{AgentTarget, FrameContract};
use crate::vision::decode_png;

/// A screenshot costs the agent about a tenth of a second.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const SCREENSHOT_ATTEMPT_COUNT: usize = 3;
const SCREENSHOT_RETRY_DELAY: Duration = Duration::from_secs(2);
/// The agent cannot be stopped during a request, so text is sent in parts that take under a tenth of a second.
const TEXT_PART_LENGTH: usize = 20;
const KEY_INTERVAL_SECONDS: f64 = 0.002;
const FOCUS_CHECK_ATTEMPT_COUNT: usize = 3;

/// The program in the foreground, and the session. The agent compares all three in a guarded input.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct ForegroundContext {
    application: Option<String>,
    session: Option<String>,
    workflow_state: Option<String>,
}

pub(in crate::drivers::desktop) struct WindowsDesktop {
    automation: UiaClient,
    interrupt: Interrupt,
    /// The screenshot that tested the connection, until it is used as the first frame.
    first_png: Option<Vec<u8>>,
    /// The SHA-256 of the last screenshot.
    frame_hash: String,
    /// The foreground when the desktop settled after the last input. Keys go only there.
    context: Option<ForegroundContext>,
    has_sent_input: bool,
}

fn convert_result(result: Result<Delivery, ActionError>) -> Delivery {
    match result {
        Ok(delivery) => delivery,
        Err(ActionError::Refused(refusal)) => refusal.into(),
        Err(ActionError::StaleFrame) => InputRefusal::FrameChanged { region: None }.into(),
        Err(ActionError::Uncertain) => Delivery::Uncertain,
    }
}

impl WindowsDesktop {
    pub fn connect_agent(target: &AgentTarget, interrupt: Interrupt) -> Result<Self> {
        let agent = AgentClient(target.clone());
        let png = agent.fetch_screenshot().map_err(|cause| {
            Error::new(ErrorKind::Driver, format!("cannot use the agent at {}: {cause}", target.url)).with_hint(
                "check --agent-url, and backend.agent_token and backend.agent_tls_pin in the deployment file",
            )
        })?;
        let automation = UiaClient::new(agent);
        Ok(Self {
            automation,
            interrupt,
            first_png: Some(png),
            frame_hash: String::new(),
            context: None,
            has_sent_input: true,
        })
    }

    fn read_context(&self) -> Option<ForegroundContext> {
        self.automation.agent.read_reply("/context/identity", &json!({}))
    }

    fn activate_element(&mut self, element: UiaElement, click_count: u32) -> Result<Delivery, ActionError> {
        #[derive(Deserialize)]
        struct ActReply {
            receipt: Receipt,
        }
        let operation = if click_count > 1 { "double_click" } else { "click" };
        let body =
            json!({"locator": element.locator, "operation": operation, "expected_fingerprint": element.fingerprint});
        let ActReply { receipt } = self.automation.agent.send_action("/uia/act", &body)?;
        let is_valid = receipt.is_delivered()
            && receipt.is_native
            && receipt.operation.starts_with("uia_")
            && receipt.target_fingerprint.as_ref() == Some(&element.fingerprint);
        match (is_valid, &*receipt.operation) {
            (false, _) => Err(ActionError::Uncertain),
            (true, "uia_focus") => {
                self.automation.focused_field = Some(element);
                self.automation.has_typed = false;
                Ok(Delivery::Focused)
            }
            (true, _) => Ok(Delivery::Received),
        }
    }

    /// With `guard`, the agent compares the frame, the foreground and, if there is a point, the focus, before it acts.
    fn send_physical(&self, input: &Value, operation: &str, guard: Option<Option<Point>>) -> Result<(), ActionError> {
        let receipt: Receipt = match guard {
            None => self.automation.agent.send_action("/input", input)?,
            Some(focus_point) => {
                let context = self.context.clone().unwrap_or_default();
                let mut body =
                    json!({"expected_frame_sha256": self.frame_hash, "expected_context": context, "input": input});
                if let Some([x, y]) = focus_point {
                    body["focus_point"] = json!({"x": x, "y": y});
                }
                self.automation.agent.send_action("/input/guarded", &body)?
            }
        };
        let is_valid = receipt.is_delivered()
            && !receipt.is_native
            && receipt.target_fingerprint.is_none()
            && receipt.operation.strip_prefix("physical_") == Some(operation);
        if is_valid { Ok(()) } else { Err(ActionError::Uncertain) }
    }

    /// Sends keys only to the program that was in the foreground after the last input, and to the field that has
    /// been focused, if there is one. The agent checks the focus only together with the frame, which a clock defeats.
    fn send_keys(
        &mut self,
        input: &Value,
        operation: &str,
        focus_point: Option<Point>,
        is_frame_verified: bool,
    ) -> Result<(), ActionError> {
        for _ in 0..FOCUS_CHECK_ATTEMPT_COUNT * usize::from(focus_point.is_some()) {
            match self.send_physical(input, operation, Some(focus_point)) {
                Err(ActionError::StaleFrame) if !is_frame_verified && self.grab_frame().is_ok() => {}
                result => return result,
            }
        }
        match self.read_context() {
            context if context == self.context => self.send_physical(input, operation, None),
            context => Err(ActionError::Refused(match context.and_then(|context| context.application) {
                Some(application) => InputRefusal::OtherWindow { name: application.into() },
                None => InputRefusal::FocusChanged,
            })),
        }
    }

    /// The agent pastes text that is not ASCII, so that is sent whole.
    fn type_text(&mut self, text: &str, is_frame_verified: bool) -> Result<(), ActionError> {
        self.automation.has_typed = true;
        let part_length = if text.is_ascii() { TEXT_PART_LENGTH } else { text.len() };
        let mut focus_point = self.automation.focused_field.as_ref().map(|field| field.region.get_centre());
        for (index, part) in text.as_bytes().chunks(part_length).enumerate() {
            if index > 0 && self.interrupt.is_set() {
                return Err(ActionError::Uncertain);
            }
            let part = String::from_utf8_lossy(part);
            let input = json!({"action": "type_text", "text": part, "interval_s": KEY_INTERVAL_SECONDS});
            let result = self.send_keys(&input, "type_text", focus_point.take(), is_frame_verified);
            result.map_err(|error| if index > 0 { ActionError::Uncertain } else { error })?;
        }
        Ok(())
    }

    /// Fails if UI Automation reports that `point` is in another window than the step names.
    fn check_window_at(&mut self, point: Point, request: &InputRequest) -> Result<(), ActionError> {
        let Some(expected) = &request.conditions.window_name else { return Ok(()) };
        match self.automation.find_locator_at(point).and_then(|locator| locator.window_name) {
            Some(name) if name != *expected => Err(ActionError::Refused(InputRefusal::OtherWindow { name })),
            _ => Ok(()),
        }
    }

    fn send_request(&mut self, request: &InputRequest) -> Result<Delivery, ActionError> {
        let guard = request.is_frame_verified.then_some(None);
        if !matches!(request.input, DeviceInput::Text(text) if !text.contains(['\n', '\r', '\t'])) {
            self.automation.focused_field = None;
        }
        match request.input {
            DeviceInput::Click { click_count, .. }
                if let Some(element) = self.automation.located.clone().filter(|_| request.is_on_located_element) =>
            {
                return self.activate_element(element, click_count);
            }
            DeviceInput::Click { point: point @ [x, y], button, click_count } => {
                self.check_window_at(point, request)?;
                let (button, operation) = match (button, click_count) {
                    (MouseButton::Right, _) => ("right", "right_click"),
                    (MouseButton::Left, 1) => ("left", "click"),
                    (MouseButton::Left, _) => ("left", "double_click"),
                };
                let input = json!({"action": "click", "x": x, "y": y, "button": button, "double": click_count > 1});
                self.send_physical(&input, operation, guard)
            }
            DeviceInput::Drag { from: from @ [x, y], to: [end_x, end_y] } => {
                self.check_window_at(from, request)?;
                let input = json!({"action": "drag", "x": x, "y": y, "end_x": end_x, "end_y": end_y});
                self.send_physical(&input, "drag", guard)
            }
            DeviceInput::Scroll { dx, dy, .. } => {
                let [horizontal, vertical] = [count_notches(dx), -count_notches(dy)];
                let input = json!({"action": "scroll", "horizontal_notches": horizontal, "vertical_notches": vertical});
                self.send_keys(&input, "scroll", None, false)
            }
            DeviceInput::Text(text) => self.type_text(text, request.is_frame_verified),
            DeviceInput::Key(chord) => {
                let keys = DesktopKey::parse_chord(chord).ok_or(ActionError::Refused(InputRefusal::UnmappedKey))?;
                let names: Vec<_> = keys.into_iter().map(|key| key.agent_name).collect();
                let focus_point = request.conditions.target_point.filter(|_| request.is_frame_verified);
                self.send_keys(&json!({"action": "press", "keys": names}), "press", focus_point, true)
            }
            DeviceInput::Move(_) => Err(ActionError::Refused(InputRefusal::NoNativeAction)),
        }
        .map(|()| Delivery::Received)
    }
}

impl DesktopConnection for WindowsDesktop {
    fn grab_frame(&mut self) -> Result<DesktopFrame, String> {
        let mut result = self.first_png.take().map_or_else(|| self.automation.agent.fetch_screenshot(), Ok);
        for _ in 1..SCREENSHOT_ATTEMPT_COUNT {
            if result.is_err() && self.interrupt.sleep_for(SCREENSHOT_RETRY_DELAY) {
                result = self.automation.agent.fetch_screenshot();
            }
        }
        let png = result.map_err(|cause| format!("the agent is unreachable: {cause}"))?;
        self.frame_hash = hex::encode(Sha256::digest(&png));
        let image =
            decode_png(&png).ok_or("the agent's screenshot is not a PNG image of at most 8,192 pixels a side")?;
        Ok(DesktopFrame { image, png: Some(png) })
    }

    fn get_poll_interval(&self) -> Duration {
        POLL_INTERVAL
    }

    fn prepare_capture(&mut self) {}

    fn describe_frame(&mut self, _: &Secrets) -> FrameContent {
        if std::mem::take(&mut self.has_sent_input) {
            self.context = self.read_context();
        }
        FrameContent::default()
    }

    fn get_frame_contract(&self) -> Option<&FrameContract> {
        None
    }

    fn deliver_input(&mut self, request: InputRequest) -> Delivery {
        let delivery = convert_result(self.send_request(&request));
        self.has_sent_input |= !matches!(delivery, Delivery::Withheld(_));
        delivery
    }

    fn get_accessibility(&mut self) -> Option<&mut dyn Accessibility> {
        Some(&mut self.automation)
    }
}
