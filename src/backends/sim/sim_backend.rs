//! The backend that simulates an `AppScript`.

use std::sync::Arc;

use super::state::SimState;
use crate::backends::RestorableBackend;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::{
    ApiAccess, AppKind, Backend, CheckId, Delivery, FieldState, FormAccess, Input, LiveApp, Pause, Record,
    RecordAccess, RecordReadResult, RecordRow, RecordValue, Records, ResolvedCheck, Scope, Screen, ScreenSource,
    ScreenText, Secrets, SlotChange, Truth, WriteLog,
};
use crate::run::{AppScript, RuleConditions, ScreenItem, ScreenScript, ScriptRule, ScriptedWrite};

/// The simulated time between two polls of the screen.
pub const TICK_SECONDS: f64 = 0.25;

pub struct SimBackend {
    script: Arc<AppScript>,
    state: SimState,
    records: Records,
    /// The screen as last built, and which part of it is out of date.
    cached_screen: Arc<Screen>,
    staleness: ScreenStaleness,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ScreenStaleness {
    Nothing,
    Fields,
    All,
}

impl SimBackend {
    /// Starts the app in its initial state. Any rows that `records` has from a previous app are deleted first.
    pub fn from_script(script: Arc<AppScript>, records: Records) -> Self {
        let declared_ids = script
            .records
            .iter()
            .filter_map(|record| if let RecordValue::Int(id) = record.get_field("id") { Some(*id) } else { None });
        let state = SimState {
            screen: script.start_screen.clone(),
            last_id: declared_ids.max().unwrap_or(0),
            ..SimState::default()
        };
        let mut app = Self {
            script: script.clone(),
            state,
            records,
            cached_screen: Arc::default(),
            staleness: ScreenStaleness::All,
        };
        app.delete_rows(&app.records.list_rows());
        script.records.iter().for_each(|record| app.insert_record(record));
        app
    }

    /// Restores the app from `checkpoint`. `script` may have been edited since the checkpoint was stored.
    pub fn from_checkpoint(
        script: Arc<AppScript>,
        checkpoint: &[u8],
        redacted: &Records,
        secrets: &Secrets,
    ) -> Result<Self> {
        let state = SimState::from_checkpoint(checkpoint)?;
        if !script.screens.contains_key(&state.screen) {
            return Err(Error::new(
                ErrorKind::InvalidState,
                format!("the app's position is lost: its screen `{}` no longer exists", state.screen),
            )
            .with_hint("restore the screen, or rewind to before it"));
        }
        let mut unbound_secret = None;
        let mut reveal_secrets =
            |text: &Name| secrets.reveal_text(text).unwrap_or_else(|name| unbound_secret.insert(name).clone());
        let state = state.map_text(&mut reveal_secrets);
        let records =
            if redacted.has_concealed_secrets() { redacted.map_text(&mut reveal_secrets) } else { redacted.clone() };
        match unbound_secret {
            Some(name) => Err(Error::new(
                ErrorKind::NotFound,
                format!("the app's state contains the secret {name}, which is not stored"),
            )
            .with_hint(format!("export {} again", Secrets::format_variable_name(&name)))),
            None => Ok(Self { script, state, records, cached_screen: Arc::default(), staleness: ScreenStaleness::All }),
        }
    }

    /// Returns `checkpoint` with the screen, the focus and the fields of `previous_checkpoint`.
    pub fn restore_screen(checkpoint: &[u8], previous_checkpoint: &[u8]) -> Result<Vec<u8>> {
        let SimState { screen, focus, fields, .. } = SimState::from_checkpoint(previous_checkpoint)?;
        let state = SimState::from_checkpoint(checkpoint)?;
        let mut restored = Vec::new();
        crate::run::encode_postcard(
            &SimState { screen, focus, fields, screen_entry_tick: state.ticks, ..state },
            &mut restored,
        );
        Ok(restored)
    }

    fn get_screen_script(&self) -> &ScreenScript {
        &self.script.screens[&self.state.screen]
    }

    fn get_screen_age(&self) -> f64 {
        (self.state.ticks - self.state.screen_entry_tick) as f64 * TICK_SECONDS
    }

    fn iter_visible_names<'s>(&self, items: &'s [ScreenItem]) -> impl Iterator<Item = &'s Name> + use<'s> {
        let age = self.get_screen_age();
        items.iter().filter(move |item| item.after <= age && age < item.until).map(|item| &item.name)
    }

    fn build_screen(&self) -> Screen {
        let script = self.get_screen_script();
        let build_lines = || {
            Some(Arc::new(ScreenText::new(
                self.iter_visible_names(&script.text).map(|line| self.state.expand_placeholders(line)).collect(),
            )))
        };
        let is_fully_stale = self.staleness == ScreenStaleness::All;
        Screen {
            source: ScreenSource::Scripted,
            frame_reader: Default::default(),
            name: Some(self.state.screen.clone()),
            text: if is_fully_stale || script.has_placeholders {
                build_lines()
            } else {
                self.cached_screen.text.clone()
            },
            targets: if is_fully_stale {
                Some(self.iter_visible_names(&script.targets).cloned().collect())
            } else {
                self.cached_screen.targets.clone()
            },
            url: script.url.clone(),
            title: script.title.clone(),
            tab_count: Some(script.tab_count),
            focus: Some(FieldState {
                field: self.state.focus.clone(),
                value: self.state.fields.get(&self.state.focus).cloned().unwrap_or_default(),
            }),
        }
    }

    fn focus_field(&mut self, field: &Name) {
        self.state.focus = field.clone();
        self.state.fields.remove(field);
        self.staleness = self.staleness.max(ScreenStaleness::Fields);
    }

    fn type_text(&mut self, text: &Name) {
        let content = match self.state.get_field_value(&self.state.focus) {
            "" => text.clone(),
            previous => [previous, text].concat().into(),
        };
        self.state.fields.extend([(self.state.focus.clone(), content), ("typed".into(), text.clone())]);
        self.staleness = self.staleness.max(ScreenStaleness::Fields);
    }

    fn matches_conditions(&self, conditions: &RuleConditions, input: &Input) -> bool {
        let focus = &self.state.focus;
        let (action, target, key) = match input {
            Input::Click(target) => ("click", target, None),
            Input::DoubleClick(target) => ("double_click", target, None),
            Input::RightClick(target) => ("right_click", target, None),
            Input::Drag { from, .. } => ("drag", from, None),
            Input::Type { .. } => ("type", focus, None),
            Input::Key(key) => ("key", focus, Some(key)),
            Input::Scroll { .. } => ("scroll", focus, None),
            Input::Other(_) | Input::Switch(_) | Input::Request { .. } => return false,
        };
        let is_match =
            |expected: &Option<Name>, actual: Option<&Name>| expected.is_none() || expected.as_ref() == actual;
        let is_context_match = *conditions.action == *action
            && is_match(&conditions.screen, Some(&self.state.screen))
            && is_match(&conditions.target, Some(target))
            && is_match(&conditions.key, key);
        is_context_match
            && conditions.fields.iter().all(|(field, expected)| self.state.get_field_value(field) == &**expected)
    }

    /// Increments the counter of every rule that matches `input`, and returns the first matching rule that is due.
    fn select_due_rule<'s>(&mut self, script: &'s AppScript, input: &Input) -> Option<&'s ScriptRule> {
        let mut due_rule = None;
        let mut incremented = Vec::new();
        for rule in &script.rules {
            if !self.matches_conditions(&rule.conditions, input) {
                continue;
            }
            let is_due = rule.nth.as_ref().is_none_or(|(due_counts, counter)| {
                let match_count = self.state.counters.entry(*counter).or_default();
                if !incremented.contains(counter) {
                    incremented.push(*counter);
                    *match_count += 1;
                }
                due_counts.contains(match_count)
            });
            due_rule = due_rule.or(is_due.then_some(rule));
        }
        due_rule
    }

    fn apply_rule(&mut self, rule: &ScriptRule) {
        if rule.write != ScriptedWrite::default() {
            let due_time = self.get_time() + rule.lag_seconds;
            let index = self.state.pending_writes.partition_point(|(queued_time, _)| *queued_time <= due_time);
            self.state
                .pending_writes
                .insert(index, (due_time, rule.write.map_text(|text| self.state.expand_placeholders(text))));
            self.apply_due_writes();
        }
        self.state.store_down = rule.store_down.or(self.state.store_down);
        if let Some(screen) = &rule.goto {
            self.state.screen = screen.clone();
            self.state.screen_entry_tick = self.state.ticks;
            self.staleness = ScreenStaleness::All;
        }
        if let Some(field) = &rule.focus_field {
            self.focus_field(field);
        }
    }

    fn apply_due_writes(&mut self) {
        let due_count = self.state.pending_writes.partition_point(|(due_time, _)| *due_time <= self.get_time());
        for (_, ScriptedWrite { delete, update, insert }) in
            self.state.pending_writes.drain(..due_count).collect::<Vec<_>>()
        {
            if let Some(filter) = &delete {
                self.delete_rows(&self.records.list_matching_rows(&filter.to_selector()));
            }
            if let Some((filter, fields)) = &update {
                self.update_records(filter, fields);
            }
            for record in &insert {
                self.insert_record(record);
            }
        }
    }

    fn delete_rows(&mut self, rows: &[RecordRow]) {
        rows.iter().for_each(|row| self.records.apply_change(SlotChange { slot: row.slot, record: None }));
    }

    fn update_records(&mut self, filter: &Record, fields: &Record) {
        for row in self.records.list_matching_rows(&filter.to_selector()) {
            let mut record = (*row.record).clone();
            fields.0.iter().for_each(|(field, value)| record.set_field(field, value.clone()));
            self.records.apply_change(SlotChange { slot: row.slot, record: Some(Arc::new(record)) });
        }
    }

    fn insert_record(&mut self, fields: &Record) {
        if *fields.get_field("id") == RecordValue::Null {
            self.state.last_id = self.state.last_id.saturating_add(1);
        }
        let mut record = Record(vec![("id".into(), RecordValue::Int(self.state.last_id))]);
        fields.0.iter().for_each(|(field, value)| record.set_field(field, value.clone()));
        self.records.insert_record(record);
    }
}

impl Backend for SimBackend {
    fn get_app_kind(&self) -> AppKind {
        AppKind::Scripted
    }

    fn get_time(&self) -> f64 {
        self.state.ticks as f64 * TICK_SECONDS
    }

    fn capture_screen(&mut self) -> Arc<Screen> {
        if self.staleness != ScreenStaleness::Nothing {
            self.cached_screen = Arc::new(self.build_screen());
            self.staleness = ScreenStaleness::Nothing;
        }
        self.cached_screen.clone()
    }

    /// Advances the clock directly to the next timer, pending write or `deadline`, so a long wait takes no real time.
    fn wait_for_change(&mut self, deadline: f64) -> Result<u32, Pause> {
        let screen = self.get_screen_script();
        let age = self.get_screen_age();
        let now = self.get_time();
        let timers = screen.text.iter().chain(&screen.targets).flat_map(|item| [item.after - age, item.until - age]);
        let write_delays = self.state.pending_writes.iter().map(|(due_time, _)| due_time - now);
        let min_delay = timers.chain(write_delays).filter(|delay| *delay > 0.0).fold(deadline - now, f64::min);
        let ticks = (min_delay / TICK_SECONDS).clamp(1.0, f64::from(u32::MAX)) as u32;
        // The clock stops here, before one tick becomes too small for the precision of `f64` seconds.
        if self.state.ticks >= 1 << 48 {
            return Ok(0);
        }
        self.state.ticks += u64::from(ticks);
        self.staleness = ScreenStaleness::All;
        self.apply_due_writes();
        Ok(ticks)
    }

    fn send_input(&mut self, input: &Input) -> Result<Delivery, Pause> {
        match input {
            Input::Click(target) | Input::DoubleClick(target) => self.focus_field(target),
            Input::Type { text, .. } => self.type_text(text),
            _ => {}
        }
        let script = self.script.clone();
        let rule = self.select_due_rule(&script, input);
        if let Some(rule) = rule {
            self.apply_rule(rule);
        }
        Ok(if rule.is_some_and(|rule| rule.fail) { Delivery::Uncertain } else { Delivery::Received })
    }

    fn get_cached_records(&self) -> Option<&Records> {
        Some(&self.records)
    }

    fn recall_check_result(&mut self, _: &ResolvedCheck, _: &Scope, _: f64) -> Option<Truth> {
        None
    }

    fn get_assumed_result(&self, _: CheckId) -> Option<Truth> {
        None
    }

    fn get_record_store(&mut self) -> Option<&mut dyn RecordAccess> {
        self.script.has_verifier.then_some(self)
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

impl RecordAccess for SimBackend {
    fn read_records(&mut self) -> RecordReadResult {
        if self.state.store_down.unwrap_or(self.script.is_store_initially_down) {
            RecordReadResult::Unreadable
        } else {
            RecordReadResult::Read(self.records.clone())
        }
    }

    fn delete_surplus_records(&mut self, surplus: &[RecordRow]) -> bool {
        if self.script.can_compensate {
            self.delete_rows(surplus);
        }
        self.script.can_compensate
    }
}

impl RestorableBackend for SimBackend {
    fn has_delayed_change(&self) -> bool {
        let (script, age) = (self.get_screen_script(), self.get_screen_age());
        let mut change_times = script.text.iter().chain(&script.targets).flat_map(|item| [item.after, item.until]);
        !self.state.pending_writes.is_empty() || change_times.any(|time| time > age && time.is_finite())
    }

    fn write_checkpoint(&self, secrets: &Secrets, buffer: &mut Vec<u8>) {
        let redacted = (!secrets.is_empty()).then(|| self.state.map_text(|text| secrets.conceal_text(text)));
        // Writing to memory cannot fail.
        let _ = postcard::to_io(redacted.as_ref().unwrap_or(&self.state), buffer);
    }
}
