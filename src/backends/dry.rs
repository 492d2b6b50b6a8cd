//! The backend of a dry run, which sends no input.

use std::sync::Arc;

use crate::backends::RestorableBackend;
use crate::engine::{
    self, ApiAccess, AppKind, Backend, CheckId, Delivery, ExecutionContext, FormAccess, Input, Inputs, LiveApp,
    Machine, Moment, Pause, RecordAccess, Records, ResolvedCheck, Scope, Screen, Secrets, StepOverrides, Truth,
    UnobservedStore, WriteLog,
};
use crate::program::Program;

#[derive(Default)]
pub struct DryBackend {
    screen: Arc<Screen>,
    /// If true, `screen` decides only guards and edges, and every other check has its assumed result.
    is_screen_fixed: bool,
    store: UnobservedStore,
}

/// Runs one state. Its guards and edges are evaluated on `screen`, and other checks are assumed to succeed.
pub fn run_state_on_screen(program: &Program, inputs: &Inputs, machine: &Machine, screen: Arc<Screen>) -> Moment {
    let context = ExecutionContext {
        program,
        inputs,
        secrets: &Secrets::default(),
        confirmed_effects: &Default::default(),
        model_budget: None,
    };
    let mut backend = DryBackend { screen, is_screen_fixed: true, store: UnobservedStore };
    engine::run_state(context, machine, None, &mut backend, &StepOverrides::default())
}

impl Backend for DryBackend {
    fn get_app_kind(&self) -> AppKind {
        AppKind::Absent
    }

    fn capture_screen(&mut self) -> Arc<Screen> {
        self.screen.clone()
    }

    fn send_input(&mut self, _: &Input) -> Result<Delivery, Pause> {
        Ok(Delivery::Received)
    }

    fn recall_check_result(&mut self, check: &ResolvedCheck, _: &Scope, _: f64) -> Option<Truth> {
        self.get_assumed_result(check.check_id).filter(|_| self.is_screen_fixed)
    }

    /// Assumes that checks pass and that detections are false. Guards and edges are left for the user to decide.
    fn get_assumed_result(&self, check_id: CheckId) -> Option<Truth> {
        match check_id {
            CheckId::Guard | CheckId::Edge { .. } => None,
            CheckId::Detect(_) => Some(Truth::False),
            _ => Some(Truth::True),
        }
    }

    fn get_time(&self) -> f64 {
        0.0
    }

    fn wait_for_change(&mut self, _: f64) -> Result<u32, Pause> {
        Ok(0)
    }

    fn get_cached_records(&self) -> Option<&Records> {
        None
    }

    fn get_record_store(&mut self) -> Option<&mut dyn RecordAccess> {
        Some(&mut self.store)
    }

    fn get_api_client(&mut self) -> Option<&mut dyn ApiAccess> {
        None
    }

    fn get_form_access(&mut self) -> Option<&mut dyn FormAccess> {
        None
    }

    fn get_write_log(&mut self) -> Option<&mut dyn WriteLog> {
        None
    }

    fn get_live_app(&mut self) -> Option<&mut dyn LiveApp> {
        None
    }
}

impl RestorableBackend for DryBackend {
    /// A dry run has no state.
    fn write_checkpoint(&self, _: &Secrets, _: &mut Vec<u8>) {}
}
