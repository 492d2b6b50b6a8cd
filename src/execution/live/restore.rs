//! Restores a live app to a fork's position.

use super::restore_checks::describe_missing_target;
use super::restore_checks::{
    MISSING_TARGET_MESSAGE, RestoreResult, describe_frame_difference, get_next_step, is_target_missing,
};
use super::restore_desktop::DesktopRestore;
use super::restore_plan::{RestorePlan, RestoreStep, RowExit};
use super::session::AppSession;
use super::{AppConnection, LiveRunner};
use crate::base::text::{format_count, format_list};
use crate::base::{Error, ErrorKind, ForkId, Result};
use crate::engine::{self, AuxiliaryStep, HazardKind, HazardSet, Moment, Pause, Secrets, StepOverrides, Stop};
use crate::execution::moment_writer::MomentWriter;
use crate::ledger::AppLocation;
use crate::program::Step;
use crate::run::{MomentEntry, Run};

/// Describes how the second location differs from the first, which is the expected one.
type LocationComparator = fn(&AppLocation, &AppLocation) -> Option<String>;

/// Describes why the auxiliary step in `moment` stopped, if it did.
pub(super) fn describe_stop(moment: &Moment) -> Option<String> {
    let state_id = moment.state.as_deref().unwrap_or_default();
    let detail = moment.find_stop_note().map(|detail| format!(" ({detail})"));
    let cause = match moment.stop.as_ref()? {
        Stop::Halt(failure) => match failure.cause.format_detail() {
            detail if detail.is_empty() => failure.get_halt_kind().get_name().to_owned(),
            detail => detail,
        },
        Stop::Pause(Pause::Hazard) => {
            moment.iter_hazards().last().map(|hazard| hazard.format_message()).unwrap_or_default()
        }
        Stop::Pause(Pause::Undecided(_)) => "it needs the OCR models".to_owned(),
        _ => "it was interrupted".to_owned(),
    };
    Some(format!("{state_id} stopped: {cause}{}", detail.unwrap_or_default()))
}

impl LiveRunner {
    /// Returns the driver, after opening a new one if there is none or it is disconnected.
    pub(super) fn open_session<'c>(&self, connection: &'c mut AppConnection) -> Result<&'c mut AppSession> {
        let driver_options = self.driver_options.clone();
        let session = match connection.session.take().filter(|(session, _)| session.get_fatal_error().is_none()) {
            Some((session, _)) => session,
            None => {
                if driver_options.desktop.is_some() {
                    self.session_options.frame_store.vision_cache.preload_ocr_engine();
                }
                let driver = connection.driver_factory.connect_driver(&driver_options, connection.interrupt.clone())?;
                AppSession::new(driver, self.session_options.clone())
            }
        };
        Ok(&mut connection.session.insert((session, driver_options)).0)
    }

    /// Restores the screen that `current_moment` needs. With `is_manual_restore`, the user was prompted to restore it,
    /// so a driver that the user can operate is only compared with the destination.
    pub(super) fn restore_app(
        &mut self,
        run: &mut Run,
        connection: &mut AppConnection,
        writer: &MomentWriter,
        current_moment: &Moment,
        is_manual_restore: bool,
    ) -> Result<RestoreResult> {
        if self.get_start_url().is_none() && self.deployment.desktop.is_none() {
            return Ok(Err("this step needs the screen, and the app's address was not given with --url".to_owned()));
        }
        let plan = self.build_restore_plan(run, current_moment)?;
        let is_new_session = connection.session.is_none();
        let has_just_skipped_write = std::mem::take(&mut self.has_just_skipped_write);
        // The requests of the pages that are loaded from here on are not caused by that input.
        connection.cancelled_input = None;
        let session = self.open_session(connection)?;
        session.resume_after_pause();
        let can_navigate = session.can_navigate();
        let is_first_use = is_new_session
            && session.get_status().is_attached
            && plan.steps.is_empty()
            && run.get_fork_id() == ForkId::FIRST;
        let mismatch = plan
            .destination
            .as_ref()
            .filter(|_| session.get_status().has_window)
            .map(|destination| self.describe_mismatch(session, destination, writer, current_moment));
        let is_unchanged = |session: &mut AppSession| {
            let current_screen = self.session_options.secrets.mask_screen(&session.capture_screen());
            plan.screen.as_ref().is_some_and(|recorded_screen| {
                (&recorded_screen.text, &recorded_screen.focus) == (&current_screen.text, &current_screen.focus)
            })
        };
        let restored = match (mismatch, plan.steps.last()) {
            (mismatch, _) if !can_navigate => {
                let request = DesktopRestore { plan: &plan, current_moment, mismatch, is_manual_restore };
                self.restore_desktop(run, connection, writer, request)?
            }
            _ if is_first_use => Ok(None),
            (Some(None), _)
                if has_just_skipped_write
                    || is_manual_restore && session.get_status().is_user_visible
                    || !plan.follows_rejection && is_unchanged(session) =>
            {
                Ok(None)
            }
            (Some(Some(mismatch)), _) if is_manual_restore && session.get_status().is_user_visible => Err(mismatch),
            (_, Some(restore_step @ (RestoreStep::LoadLocation(_) | RestoreStep::SkipRows(_))))
                if has_just_skipped_write
                    && self
                        .execute_restore_step(
                            run,
                            connection,
                            writer,
                            restore_step,
                            get_next_step(writer, current_moment),
                        )?
                        .is_none()
                    && self.is_next_target_visible(connection, writer, current_moment) =>
            {
                Ok(Some("loaded the address that the write led to".to_owned()))
            }
            _ => self
                .execute_plan(run, connection, writer, &plan, current_moment)?
                .and_then(|message| self.check_signed_in(connection, writer, current_moment, &plan).map(|()| message)),
        };
        self.is_out_of_sync = restored.is_err();
        Ok(restored.map_err(|cause| match &plan.possible_writes[..] {
            [] => cause,
            steps => format!("{cause}; omitted as possible writes: {}", format_list(steps)),
        }))
    }

    fn compare_location(
        &self,
        session: &mut AppSession,
        destination: &AppLocation,
        compare: LocationComparator,
    ) -> Option<String> {
        match AppLocation::from_screen(
            &self.session_options.secrets.mask_screen(&session.capture_screen()),
            self.get_start_url(),
        ) {
            Some(actual_location) => compare(destination, &actual_location).or_else(|| {
                let (expected, current) = destination.frame.as_ref().zip(actual_location.frame.as_ref())?;
                describe_frame_difference(&self.session_options.frame_store, expected, current)
            }),
            None => Some(session.get_fatal_error().unwrap_or("it shows no page").to_owned()),
        }
    }

    pub(super) fn describe_location_difference(
        &self,
        session: &mut AppSession,
        destination: &AppLocation,
    ) -> Option<String> {
        self.compare_location(session, destination, AppLocation::describe_difference)
    }

    fn describe_mismatch(
        &self,
        session: &mut AppSession,
        destination: &AppLocation,
        writer: &MomentWriter,
        current_moment: &Moment,
    ) -> Option<String> {
        self.describe_location_difference(session, destination)
            .or_else(|| describe_missing_target(session, writer, current_moment))
    }

    fn is_next_target_visible(
        &self,
        connection: &mut AppConnection,
        writer: &MomentWriter,
        current_moment: &Moment,
    ) -> bool {
        connection
            .get_session()
            .is_some_and(|session| !is_target_missing(session, writer, get_next_step(writer, current_moment)))
    }

    /// A sign-in page often has the URL of the page that it protects and no filled field, so its location can match.
    fn check_signed_in(
        &self,
        connection: &mut AppConnection,
        writer: &MomentWriter,
        current_moment: &Moment,
        plan: &RestorePlan,
    ) -> Result<(), String> {
        let is_signed_out = |session: &mut AppSession| {
            let current_screen = self.session_options.secrets.mask_screen(&session.capture_screen());
            plan.screen.as_ref().is_some_and(|recorded_screen| recorded_screen.text != current_screen.text)
                && is_target_missing(session, writer, get_next_step(writer, current_moment))
        };
        if !plan.possible_writes.is_empty() && connection.get_session().is_some_and(is_signed_out) {
            Err(MISSING_TARGET_MESSAGE.to_owned())
        } else {
            Ok(())
        }
    }

    pub(super) fn navigate_to_location(
        &self,
        run: &Run,
        connection: &mut AppConnection,
        destination: &AppLocation,
    ) -> Result<(), String> {
        self.load_location(run, connection, destination, AppLocation::describe_difference)
    }

    /// Loads `destination` until `compare` finds no difference: first as a link would, and then with a page reload.
    fn load_location(
        &self,
        run: &Run,
        connection: &mut AppConnection,
        destination: &AppLocation,
        compare: LocationComparator,
    ) -> Result<(), String> {
        connection.input_token = fastrand::u64(..);
        let (session, url) = connection
            .get_session()
            .zip(self.get_start_url().map(|start_url| destination.resolve_url(start_url)))
            .ok_or("there is no browser")?;
        let could_repeat_write = run.get_writes().iter().filter_map(|write| write.result.as_ref()).any(|result| {
            result.is_location_unsafe
                && result.location.as_ref().is_some_and(|location| location.address == destination.address)
        });
        for force_reload in [false, true] {
            match self.compare_location(session, destination, compare) {
                None => return Ok(()),
                Some(_) if could_repeat_write => {
                    return Err(format!("loading {url} again could repeat the write that led there"));
                }
                Some(_) if destination.address.contains(Secrets::MASK) => {
                    return Err(format!("{url} cannot be loaded, since it contained a secret that was not stored"));
                }
                Some(_) => session.load_url(&url, force_reload).map_err(|error| error.message)?,
            }
        }
        self.compare_location(session, destination, compare).map_or(Ok(()), Err)
    }

    /// Loads the location that the next row starts from. `next_step` is that row's first step.
    fn enter_row(
        &self,
        run: &Run,
        connection: &mut AppConnection,
        writer: &MomentWriter,
        exit: &RowExit,
        next_step: Option<&Step>,
    ) -> Result<(), String> {
        let compare = AppLocation::describe_missing_content;
        let load_result = exit.location.as_ref().map(|location| self.load_location(run, connection, location, compare));
        let Some(fallback) = &exit.fallback else { return load_result.unwrap_or(Ok(())) };
        if load_result == Some(Ok(()))
            && connection.get_session().is_some_and(|session| !is_target_missing(session, writer, next_step))
        {
            return Ok(());
        }
        // The page may still have the previous row's form, so its fields are compared too.
        self.navigate_to_location(run, connection, fallback)
    }

    /// Returns why `restore_step` failed, if it did.
    pub(super) fn execute_restore_step(
        &mut self,
        run: &mut Run,
        connection: &mut AppConnection,
        writer: &MomentWriter,
        restore_step: &RestoreStep,
        next_step: Option<&Step>,
    ) -> Result<Option<String>> {
        Ok(match restore_step {
            RestoreStep::LoadLocation(destination) => self.navigate_to_location(run, connection, destination).err(),
            RestoreStep::SkipRows(exit) => self.enter_row(run, connection, writer, exit, next_step).err(),
            RestoreStep::Repeat(entry) => self
                .repeat_moment(run, connection, writer, entry)?
                .map(|failure| format!("during the restore, {failure}")),
        })
    }

    fn execute_plan(
        &mut self,
        run: &mut Run,
        connection: &mut AppConnection,
        writer: &MomentWriter,
        plan: &RestorePlan,
        current_moment: &Moment,
    ) -> Result<RestoreResult> {
        connection.input_token = fastrand::u64(..);
        let is_reload =
            connection.get_session().is_some_and(|session| session.get_status().has_window) || !plan.steps.is_empty();
        let is_watched = connection
            .get_session()
            .is_some_and(|session| session.get_status().is_user_visible && session.get_status().has_window);
        if let Some(obstacle) = plan.obstacle.clone().filter(|_| is_watched) {
            return Ok(Err(obstacle));
        }
        let has_one_window =
            |session: &mut AppSession| session.get_status().has_window && session.capture_screen().tab_count <= Some(1);
        let reentry_index = plan.find_reentry_index().filter(|_| connection.get_session().is_some_and(has_one_window));
        if let Some((session, start_url)) = connection.get_session().zip(self.get_start_url()) {
            let result = if reentry_index.is_some() {
                session.load_url("about:blank", false)
            } else {
                session.reset_app(start_url)
            };
            result.map_err(|cause| {
                let hint = cause.hint.clone().unwrap_or("check that it is up, and that --url is right".to_owned());
                Error::new(ErrorKind::Driver, format!("cannot open the app: {cause}"))
                    .with_source(cause)
                    .with_hint(hint)
            })?;
        }
        if let Some(obstacle) = &plan.obstacle {
            return Ok(Err(obstacle.clone()));
        }
        let mut repeated_count = 0;
        for (index, restore_step) in plan.steps.iter().enumerate().skip(reentry_index.unwrap_or(0)) {
            let next_step = match plan.steps.get(index + 1) {
                Some(RestoreStep::Repeat(entry)) => writer.setup.program.find_step(&entry.moment.state),
                _ => get_next_step(writer, current_moment),
            };
            if let Some(failure) = self.execute_restore_step(run, connection, writer, restore_step, next_step)? {
                return Ok(Err(failure));
            }
            repeated_count += usize::from(matches!(restore_step, RestoreStep::Repeat(_)));
        }
        let destination =
            plan.destination.as_ref().filter(|_| !matches!(plan.steps.last(), Some(RestoreStep::SkipRows(_))));
        let difference = destination
            .zip(connection.get_session())
            .and_then(|(destination, session)| self.wait_for_location(session, destination));
        let page = if reentry_index.is_some() { "the row's first page" } else { "the start page" };
        Ok(difference.map_or(
            Ok(is_reload.then(|| format!("loaded {page} and repeated {}", format_count(repeated_count, "step")))),
            Err,
        ))
    }

    /// Waits for `destination` as long as a postcondition would by default, and returns the remaining difference.
    pub(super) fn wait_for_location(&self, session: &mut AppSession, destination: &AppLocation) -> Option<String> {
        let start_time = std::time::Instant::now();
        let timeout = std::time::Duration::from_secs(5);
        loop {
            let difference = self.describe_location_difference(session, destination);
            if difference.is_none()
                || start_time.elapsed() >= timeout
                || self.session_options.is_interrupted()
                || session.get_fatal_error().is_some()
            {
                return difference;
            }
            session.wait_for_change(timeout);
        }
    }

    /// Repeats the step of `entry` with its recorded values. The current program replaces an inferred one.
    pub(super) fn repeat_moment(
        &mut self,
        run: &mut Run,
        connection: &mut AppConnection,
        writer: &MomentWriter,
        entry: &MomentEntry,
    ) -> Result<Option<String>> {
        let recorded_setup = run.load_setup(entry.setup_id)?;
        let program =
            if recorded_setup.is_program_inferred() { &writer.setup.program } else { &recorded_setup.program };
        let state_id = entry.moment.state.as_deref().unwrap_or_default();
        let Some(state) =
            program.get_state(state_id).filter(|state| state.get_step().is_some_and(|step| !step.is_write()))
        else {
            return Ok(Some(format!("{state_id} is a write, or no longer in the program")));
        };
        let inputs = engine::Inputs { via: writer.setup.inputs.via, ..recorded_setup.inputs.clone() };
        let overrides = StepOverrides {
            allowed_hazards: HazardSet::ALL
                .without_kind(HazardKind::BlindClick)
                .without_kind(HazardKind::MisdirectedInput)
                .with_kinds(writer.setup.options.allowed),
            ..StepOverrides::default()
        };
        self.is_out_of_sync = false;
        let moment = self.run_auxiliary_step(AuxiliaryStep::Repeat, run, connection, writer, |context, backend| {
            engine::run_auxiliary_step(
                AuxiliaryStep::Repeat,
                engine::ExecutionContext { program, inputs: &inputs, model_budget: None, ..context },
                state,
                entry.moment.stack.clone(),
                backend,
                &overrides,
            )
        });
        self.is_out_of_sync = true;
        moment.map(|moment| describe_stop(&moment))
    }
}
