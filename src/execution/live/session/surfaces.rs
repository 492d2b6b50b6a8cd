//! Checks the windows and dialogs that open against those that a step declares.

use std::time::{Duration, Instant};

use super::app_session::AppSession;

use crate::base::{Name, is_full_match, to_duration};
use crate::drivers::WindowInfo;
use crate::engine::{
    Cause, Delivery, NamedSurfaceFault, Pause, Stop, SurfaceFault, SurfaceProperty, UnsupportedAction,
};
use crate::program::{Step, StepAction, StepSurface, Surface};

const DIALOG_TIMEOUT: Duration = Duration::from_secs(5);

fn fail_surface_check(surface_id: &Name, fault: NamedSurfaceFault) -> Result<(), Cause> {
    Err(Cause::NamedSurface { surface_id: surface_id.clone(), fault })
}

fn has_origin(window: &WindowInfo, origin: &str) -> bool {
    url::Url::parse(&window.url).is_ok_and(|url| url.origin().ascii_serialization().eq_ignore_ascii_case(origin))
}

/// Returns the first property in which `window` differs from the declared `surface`.
fn find_surface_mismatch(window: &WindowInfo, surface: &Surface, opener_id: Option<String>) -> Option<SurfaceProperty> {
    let is_mismatch =
        |pattern: &Option<Name>, text| pattern.as_ref().is_some_and(|pattern| !is_full_match(pattern, text));
    let comparisons = [
        (surface.origin.as_ref().is_some_and(|origin| !has_origin(window, origin)), SurfaceProperty::Origin),
        (is_mismatch(&surface.url, &window.url), SurfaceProperty::Url),
        (is_mismatch(&surface.title, &window.title), SurfaceProperty::Title),
        (window.can_access_opener != surface.has_opener_link, SurfaceProperty::OpenerLink),
        (window.opener_id != opener_id, SurfaceProperty::Opener),
    ];
    comparisons.into_iter().find_map(|(differs, property)| differs.then_some(property))
}

impl AppSession {
    fn list_windows(&mut self) -> Vec<WindowInfo> {
        self.driver.get_window_manager().map(|manager| manager.list_windows()).unwrap_or_default()
    }

    fn find_window(&mut self, window_id: &str) -> Option<WindowInfo> {
        self.list_windows().into_iter().find(|window| window.id == window_id)
    }

    /// The program's first surface is the app's first window.
    fn find_surface_window_id(&mut self, surface_id: &str) -> Option<String> {
        if self.options.surfaces.first().is_some_and(|first| *first.id == *surface_id) {
            self.list_windows().into_iter().next().map(|window| window.id)
        } else {
            self.surface_windows.get(surface_id).cloned()
        }
    }

    /// Returns the ids of the windows that are not assigned to a surface.
    fn list_undeclared_windows(&mut self) -> Vec<String> {
        let window_ids = self.list_windows().into_iter().skip(1).map(|window| window.id);
        window_ids.filter(|id| self.surface_windows.values().all(|assigned_id| assigned_id != id)).collect()
    }

    /// Handles the driver's events until `condition` is true, or the wait ends.
    fn wait_until(&mut self, deadline: Instant, condition: impl Fn(&mut Self) -> bool) {
        while !condition(self)
            && self.driver.get_window_manager().is_some_and(|manager| manager.wait_for_event(deadline))
        {}
    }

    pub(super) fn switch_surface(&mut self, surface_id: &str) -> Delivery {
        match self.find_surface_window_id(surface_id).zip(self.driver.get_window_manager()) {
            Some((window_id, manager)) => manager.activate_window(&window_id),
            None => Delivery::Uncertain,
        }
    }

    pub(super) fn prepare_step_surface(&mut self, step: &Step) -> Result<(), Cause> {
        let default_surface = StepSurface::default();
        let step_surface = step.surface.as_deref().unwrap_or(&default_surface);
        if let StepAction::Key(Some(chord)) = &step.action
            && !self.driver.is_valid_chord(chord)
        {
            return Err(Cause::InvalidKey { chord: chord.clone() });
        }
        self.check_surface(step, step_surface)?;
        match self.driver.get_window_manager() {
            Some(manager) => manager.expect_responses(step_surface.dialog.clone(), step_surface.closes),
            None if step_surface.dialog.is_some() => {
                return Err(Cause::Unsupported(UnsupportedAction::DialogResponse));
            }
            None => {}
        }
        self.expected_regions = step.iter_stable_regions().cloned().collect();
        Ok(())
    }

    fn check_surface(&mut self, step: &Step, step_surface: &StepSurface) -> Result<(), Cause> {
        let is_switch = step.action == StepAction::SwitchSurface;
        let Some(first) = self.options.surfaces.first() else {
            return if is_switch { Err(Cause::Surface(SurfaceFault::NoneDeclared)) } else { Ok(()) };
        };
        let surface_id = step_surface.surface_id.as_ref().unwrap_or(&first.id).clone();
        let undeclared_count = self.list_undeclared_windows().len();
        if undeclared_count > 0 {
            return Err(Cause::Surface(SurfaceFault::UndeclaredWindows { window_count: undeclared_count }));
        }
        let Some(window) = self.find_surface_window_id(&surface_id).and_then(|id| self.find_window(&id)) else {
            return fail_surface_check(&surface_id, NamedSurfaceFault::NotOpen);
        };
        let is_active =
            self.driver.get_window_manager().is_some_and(|manager| manager.get_active_window_id() == window.id);
        match (is_switch, is_active, &step_surface.origin) {
            (false, true, _) => Ok(()),
            (false, false, _) => fail_surface_check(&surface_id, NamedSurfaceFault::NotActive),
            (true, true, _) => fail_surface_check(&surface_id, NamedSurfaceFault::AlreadyActive),
            (true, false, Some(origin)) if !has_origin(&window, origin) => {
                fail_surface_check(&surface_id, NamedSurfaceFault::WrongOrigin { expected: origin.clone() })
            }
            (true, false, None) if step.expect.is_empty() => {
                fail_surface_check(&surface_id, NamedSurfaceFault::Unverifiable)
            }
            (true, false, _) => Ok(()),
        }
    }

    pub(super) fn verify_step_surface(&mut self, step: &Step) -> Result<(), Stop> {
        let Some(step_surface) = step.surface.as_deref() else {
            let result = self.assign_opened_windows(&[], step.timeout);
            return self.convert_surface_result(result);
        };
        let result = self
            .check_dialog(step_surface)
            .and_then(|()| self.assign_opened_windows(&step_surface.opens, step.timeout));
        self.convert_surface_result(result)
    }

    fn convert_surface_result(&self, result: Result<(), Cause>) -> Result<(), Stop> {
        match result {
            // After a fatal driver error the step's outcome is unknown, which its checks report.
            Err(_) if self.get_fatal_error().is_some() => Ok(()),
            Err(_) if self.options.is_interrupted() => Err(Pause::Interrupted.into()),
            result => Ok(result?),
        }
    }

    fn check_dialog(&mut self, step_surface: &StepSurface) -> Result<(), Cause> {
        if step_surface.dialog.is_none() {
            return Ok(());
        }
        self.wait_until(Instant::now() + DIALOG_TIMEOUT, |session| {
            session.driver.get_window_manager().is_some_and(|manager| !manager.list_dialogs().is_empty())
        });
        let Some(manager) = self.driver.get_window_manager() else { return Ok(()) };
        let dialogs = manager.list_dialogs().to_vec();
        manager.expect_responses(None, step_surface.closes);
        match dialogs.iter().find(|dialog| !dialog.was_expected) {
            Some(dialog) => Err(Cause::DialogMismatch { message: Name::from(&*dialog.message) }),
            None if dialogs.is_empty() => Err(Cause::DialogMissing),
            None => Ok(()),
        }
    }

    fn assign_opened_windows(&mut self, declared_ids: &[Name], timeout_seconds: f64) -> Result<(), Cause> {
        if self.options.surfaces.is_empty() {
            return Ok(());
        }
        let deadline = Instant::now() + to_duration(timeout_seconds);
        self.capture_screen();
        self.wait_until(deadline, |session| session.list_undeclared_windows().len() >= declared_ids.len());
        let window_ids = self.list_undeclared_windows();
        if window_ids.len() != declared_ids.len() {
            return Err(Cause::Surface(SurfaceFault::WindowCountMismatch {
                opened_count: window_ids.len(),
                declared_count: declared_ids.len(),
            }));
        }
        for (window_id, id) in window_ids.into_iter().zip(declared_ids) {
            let Some(surface) = self.options.surfaces.iter().find(|surface| surface.id == *id).cloned() else {
                return fail_surface_check(id, NamedSurfaceFault::Undeclared);
            };
            let find_mismatch = |session: &mut Self| {
                let opener_id = surface.opener.as_ref().and_then(|opener| session.find_surface_window_id(opener));
                find_surface_mismatch(&session.find_window(&window_id)?, &surface, opener_id)
            };
            self.wait_until(deadline, |session| find_mismatch(session).is_none());
            if let Some(property) = find_mismatch(self) {
                return fail_surface_check(id, NamedSurfaceFault::Mismatch(property));
            }
            self.surface_windows.insert(id.clone(), window_id);
        }
        self.poll_changes();
        Ok(())
    }
}
