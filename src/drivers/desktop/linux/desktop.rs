//! Binds one window, keeps its tree current, and chooses between native and physical input.

use std::time::Duration;

use atspi::{ObjectRefOwned, Role, zbus};
use x11rb::protocol::xproto::Window;

use super::bus::{AccessibilityBus, is_timeout};
use super::physical_input::PhysicalInput;
use super::queries::{BoundWindow, is_same_title};
use super::tree::AccessibleTree;
use super::x11::X11Display;
use crate::base::text::{format_count, format_suggestion, quote_text};
use crate::base::{Error, ErrorKind, Region, Result};
use crate::drivers::desktop::connection::{
    Accessibility, DesktopConnection, DesktopFrame, FrameContent, InputRequest, Interrupt,
};
use crate::drivers::{DeviceInput, InputConditions};
use crate::engine::{Cause, Delivery, ForeignWindow, InputRefusal, Secrets};
use crate::services::{FrameContract, LinuxTarget};
use crate::vision::MAX_SIDE_LENGTH;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(in crate::drivers::desktop) struct LinuxDesktop {
    bus: AccessibilityBus,
    application: ObjectRefOwned,
    window: BoundWindow,
    display: X11Display,
    /// `None` if the window manager does not list it.
    x11_window: Option<Window>,
    /// The dialog that was open when the application stopped answering. Until it closes, only pixels are read.
    unanswered_dialog: Option<Window>,
    allows_physical_input: bool,
    /// True if no physical input has been sent since the last pause, so that the user is expected to have the focus.
    may_take_focus: bool,
    interrupt: Interrupt,
}

fn build_error(message: String, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::Driver, message).with_hint(hint.into())
}

fn check_session_type() -> Result<()> {
    let session_type = std::env::var("XDG_SESSION_TYPE").unwrap_or_default().trim().to_lowercase();
    let has_wayland_display = std::env::var_os("WAYLAND_DISPLAY").is_some_and(|name| !name.is_empty());
    if session_type == "wayland" || session_type != "x11" && has_wayland_display {
        let message = "the linux backend needs an X11 session, and this one is Wayland";
        return Err(build_error(message.to_owned(), "run the app under Xorg, Xvfb or Xephyr"));
    }
    Ok(())
}

fn convert_native_result(result: zbus::Result<bool>, delivery: Delivery) -> Delivery {
    match result {
        Ok(true) => delivery,
        Ok(false) => InputRefusal::NativeActionFailed.into(),
        Err(_) => Delivery::Uncertain,
    }
}

/// Returns the one window that has the application's name and the title, with its application.
fn find_target_window(bus: &AccessibilityBus, target: &LinuxTarget) -> Result<(ObjectRefOwned, BoundWindow)> {
    let build_bus_error =
        |cause| build_error(format!("cannot list the windows: {cause}"), "check that the app responds");
    let listed = bus.list_applications().map_err(build_bus_error)?;
    let applications: Vec<_> = listed.iter().flatten().collect();
    let has_name = |name: &str| caseless::default_caseless_match_str(name, &target.app_name);
    if !applications.iter().any(|(_, name)| has_name(name)) {
        let message = format!("no application on the accessibility bus is called {}", quote_text(&target.app_name));
        return Err(match &applications[..] {
            _ if applications.len() < listed.len() => {
                build_error(message, "an application does not answer; close its dialog, or wait until it is idle")
            }
            [] => build_error(message, "start the app in this session, without NO_AT_BRIDGE"),
            _ => {
                build_error(message, format_suggestion(&target.app_name, applications.iter().map(|(_, name)| &**name)))
            }
        });
    }
    let mut windows = Vec::new();
    for (application, _) in applications.iter().filter(|(_, name)| has_name(name)) {
        let tree = bus.read_tree(application, |_| false).map_err(build_bus_error)?;
        windows.extend(tree.iter_windows().map(|index| (application, tree.nodes[index].clone())));
    }
    let titles: Vec<_> = windows.iter().map(|(_, window)| window.name.clone()).collect();
    windows.retain(|(_, window)| caseless::default_caseless_match_str(&window.name, &target.window_title));
    let [(application, window)] = &windows[..] else {
        let (window_count, title) = (format_count(windows.len(), "window"), quote_text(&target.window_title));
        let message = format!("{} has {window_count} with the title {title}, expected 1", target.app_name);
        return Err(match windows.len() {
            0 => build_error(message, format_suggestion(&target.window_title, titles.iter().map(|title| &**title))),
            _ => build_error(message, "close the others"),
        });
    };
    let (object, title, region) = (window.object.clone(), window.name.clone(), window.region);
    let tree = AccessibleTree::default();
    Ok(((*application).clone(), BoundWindow { object, title, region, tree, located: None, focused_field: None }))
}

impl LinuxDesktop {
    pub fn bind_window(target: &LinuxTarget, interrupt: Interrupt) -> Result<Self> {
        check_session_type()?;
        let bus = AccessibilityBus::connect_bus().map_err(|cause| {
            let hint = "run flowstep in the app's desktop session, with at-spi2-core installed";
            build_error(format!("cannot connect to the accessibility bus: {cause}"), hint)
        })?;
        let (application, window) = find_target_window(&bus, target)?;
        let display = bus.read_process_id(&application).map_err(Into::into).and_then(X11Display::connect_display);
        let display = display
            .map_err(|cause| build_error(format!("cannot use the X display: {cause}"), "set DISPLAY to the app's"))?;
        Ok(Self {
            x11_window: display.find_app_window(&window.title, window.region),
            bus,
            application,
            window,
            display,
            unanswered_dialog: None,
            allows_physical_input: target.allows_physical_input,
            may_take_focus: true,
            interrupt,
        })
    }

    /// Calls the application, unless a dialog keeps it from answering. Returns `None` if it does not answer.
    fn call_application<T>(&mut self, call: impl FnOnce(&Self) -> zbus::Result<T>) -> Option<zbus::Result<T>> {
        if self.unanswered_dialog.is_some() && self.unanswered_dialog == self.display.find_app_dialog() {
            return None;
        }
        let result = Some(call(self)).filter(|result| !result.as_ref().is_err_and(is_timeout));
        self.unanswered_dialog = result.is_none().then(|| self.display.find_app_dialog()).flatten();
        result
    }

    fn update_tree(&mut self) {
        let tree = self.call_application(|desktop| {
            desktop.bus.read_tree(&desktop.application, |window| desktop.window.is_related_window(window))
        });
        self.window.tree = tree.and_then(Result::ok).unwrap_or_default();
    }

    fn find_foreign_window(&self) -> Option<ForeignWindow> {
        let build_window =
            |dialog| ForeignWindow { title: self.display.read_title(dialog).into(), text: "".into(), is_dialog: true };
        self.unanswered_dialog.map(build_window).or_else(|| self.window.find_foreign_window())
    }

    fn list_covered_regions(&self) -> Vec<Region> {
        self.x11_window.map(|window| self.display.list_covered_regions(window, self.window.region)).unwrap_or_default()
    }

    fn build_physical_input(&self, window: Window) -> PhysicalInput<'_> {
        let Region { x, y, width, height } = self.window.region;
        let (display, interrupt) = (&self.display, &self.interrupt);
        PhysicalInput { display, window, origin: [x, y], default_point: [width / 2, height / 2], interrupt }
    }

    fn send_physical_input(&mut self, input: DeviceInput) -> Result<Delivery, InputRefusal> {
        if !self.allows_physical_input {
            return Err(InputRefusal::PhysicalInputDisabled);
        }
        let has_dialog = self.find_foreign_window().is_some_and(|window| window.is_dialog);
        let window = if has_dialog { self.display.find_app_dialog() } else { self.x11_window };
        let window = window.ok_or(InputRefusal::OutsideWindow)?;
        if std::mem::take(&mut self.may_take_focus) {
            self.build_physical_input(window).activate_window();
        }
        self.build_physical_input(window).send_input(input)
    }

    /// Returns `None` if the click must be physical. GTK does not answer while it runs a dialog that a native action has
    /// opened, so a program that drives dialogs clicks physically if it may.
    fn click_located_element(
        &mut self,
        click_count: u32,
        conditions: &InputConditions,
    ) -> Result<Option<Delivery>, InputRefusal> {
        let (locator, located) = self.window.located.take().ok_or(InputRefusal::StaleTarget)?;
        let [index] = self.window.list_matches(&locator)[..] else { return Err(InputRefusal::StaleTarget) };
        let node = &self.window.tree.nodes[index];
        if (&node.object, &node.name, node.region) != (&located.object, &located.name, located.region) {
            return Err(InputRefusal::StaleTarget);
        }
        // GTK performs an action behind a modal dialog too.
        let window = self.window.tree.find_window_index(index);
        let is_blocked = self.window.find_blocking_dialog().is_some_and(|dialog| dialog != window)
            && self.window.tree.nodes[window].role != Role::Window;
        if !node.is_enabled() || is_blocked {
            return Err(InputRefusal::NativeActionFailed);
        }
        let drives_dialogs = conditions.program_titles.iter().any(|title| !is_same_title(title, &self.window.title));
        Ok(match node.list_action_names() {
            _ if click_count > 1 => None,
            [] => {
                self.window.focused_field = Some(node.object.clone());
                Some(convert_native_result(self.bus.grab_focus(&node.object), Delivery::Focused))
            }
            _ if drives_dialogs && self.allows_physical_input => None,
            names => self.bus.find_action(&node.object, names).map(|action_index| {
                convert_native_result(self.bus.perform_action(&node.object, action_index), Delivery::Received)
            }),
        })
    }

    fn send_request(&mut self, request: &InputRequest) -> Result<Delivery, InputRefusal> {
        let native_delivery = match (request.input, self.window.focused_field.take()) {
            (DeviceInput::Click { click_count, .. }, _) if request.is_on_located_element => {
                self.click_located_element(click_count, request.conditions)?
            }
            (DeviceInput::Text(text), Some(field)) => {
                self.window.tree.find_object(&field).ok_or(InputRefusal::StaleTarget)?;
                let field = self.window.focused_field.insert(field);
                let result = if text.is_empty() { Ok(true) } else { self.bus.replace_text(field, text) };
                Some(convert_native_result(result, Delivery::Received))
            }
            _ => None,
        };
        native_delivery.map_or_else(|| self.send_physical_input(request.input), Ok)
    }
}

impl DesktopConnection for LinuxDesktop {
    fn grab_frame(&mut self) -> Result<DesktopFrame, String> {
        let is_usable = |region: &Region| {
            [region.width, region.height].iter().all(|side| (1..=MAX_SIDE_LENGTH.into()).contains(side))
        };
        if let Some(region) = self.call_application(|desktop| desktop.bus.read_region(&desktop.window.object)) {
            let title = quote_text(&self.window.title);
            self.window.region = region.ok().filter(is_usable).ok_or(format!("the window {title} has closed"))?;
        }
        let image = self.display.grab_region(self.window.region, &self.list_covered_regions());
        Ok(DesktopFrame { image: image.map_err(|cause| format!("the X display is lost: {cause}"))?, png: None })
    }

    fn get_poll_interval(&self) -> Duration {
        POLL_INTERVAL
    }

    fn prepare_capture(&mut self) {
        if let Some(window) = self.x11_window.filter(|_| !self.list_covered_regions().is_empty()) {
            self.build_physical_input(window).activate_window();
        }
    }

    fn describe_frame(&mut self, secrets: &Secrets) -> FrameContent {
        self.update_tree();
        let mut content = self.window.describe_content(secrets);
        content.snapshot.foreign_window = self.find_foreign_window();
        content
    }

    fn get_frame_contract(&self) -> Option<&FrameContract> {
        None
    }

    /// A window that has appeared since the last capture has not been checked by the step, and takes no input.
    fn deliver_input(&mut self, request: InputRequest) -> Delivery {
        self.may_take_focus |= request.conditions.follows_pause;
        let checked_title = self.find_foreign_window().map(|window| window.title);
        self.update_tree();
        match self.find_foreign_window() {
            Some(window) if Some(&window.title) != checked_title.as_ref() => {
                Delivery::from_stop(Cause::ForeignWindow(window))
            }
            None if checked_title.is_some() => InputRefusal::StaleTarget.into(),
            _ => self.send_request(&request).unwrap_or_else(Delivery::from),
        }
    }

    fn get_accessibility(&mut self) -> Option<&mut dyn Accessibility> {
        Some(&mut self.window)
    }
}
