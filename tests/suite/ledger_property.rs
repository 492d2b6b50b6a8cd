//! Random sequences of runs, kills, edits, exports and deletions against a fake app and a real ledger. No record may be
//! stored twice without consent, and none may be missing from a run that succeeds.
//!
//! To simulate a kill, the app copies the data directory while flowstep waits for a response. The copy later replaces
//! the data directory.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use clap::Parser;
use flowstep::base::RunId;
use flowstep::debugger::{Debugger, ResendPolicy, RunFlags};
use flowstep::engine::{Pause, Stop};
use flowstep::run::ExportOptions;
use serde_json::{Value, json};

use crate::mock_server::{MockRequest, MockResponse, MockServer};
use crate::support::{Sandbox, ScriptRunner, copy_directory};

const OPERATION_COUNT: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
enum InjectedFault {
    KillBeforeStoring,
    KillAfterStoring,
    Reject,
    FailAfterStoring,
}

/// The state that all copies of one run share. `started_at` is a value of `FakeApp::clock`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Lineage {
    started_at: u32,
    resends: bool,
}

struct StoredRecord {
    chart: String,
    note: String,
    stored_at: u32,
    /// When a run that covers this chart succeeded.
    released_at: Option<u32>,
}

#[derive(Default)]
struct FakeApp {
    clock: u32,
    records: Vec<StoredRecord>,
    /// The fault, and how many writes succeed before it.
    fault: Option<(InjectedFault, u32)>,
    is_killed: bool,
    /// The data directory, and the directory that a kill copies it to.
    directories: [PathBuf; 2],
    lineage: Lineage,
    /// The charts that each lineage has tried to write, keyed by its `started_at`.
    attempted_charts: HashMap<u32, HashSet<String>>,
    has_consent: bool,
    violations: Vec<String>,
}

impl FakeApp {
    fn handle_request(&mut self, request: &MockRequest) -> MockResponse {
        if self.is_killed {
            return (503, String::new());
        }
        if request.line.starts_with("GET") {
            let format_record =
                |(record, id): (&StoredRecord, u32)| json!({"id": id, "chart": record.chart, "note": record.note});
            return (
                200,
                json!({"records": self.records.iter().zip(1..).map(format_record).collect::<Vec<_>>()}).to_string(),
            );
        }
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let [chart, note] = ["chart", "note"].map(|field| body[field].as_str().unwrap().to_owned());
        self.check_duplicate(&chart);
        self.attempted_charts.entry(self.lineage.started_at).or_default().insert(chart.clone());
        let fault = self.fault.take_if(|(_, remaining)| *remaining == 0).map(|(fault, _)| fault);
        if let Some((_, remaining)) = &mut self.fault {
            *remaining -= 1;
        }
        if !matches!(fault, Some(InjectedFault::KillBeforeStoring | InjectedFault::Reject)) {
            self.clock += 1;
            self.records.push(StoredRecord { chart, note, stored_at: self.clock, released_at: None });
        }
        if matches!(fault, Some(InjectedFault::KillBeforeStoring | InjectedFault::KillAfterStoring)) {
            copy_directory(&self.directories[0], &self.directories[1]);
            self.is_killed = true;
        }
        (if fault.is_some() { 500 } else { 200 }, "{}".to_owned())
    }

    /// A run may repeat a chart only with consent, with `--again`, or if it started after that chart's job succeeded.
    fn check_duplicate(&mut self, chart: &str) {
        let Lineage { started_at, resends } = self.lineage;
        let is_repeat_allowed = |record: &StoredRecord| {
            record.released_at.is_some_and(|released_at| released_at < started_at)
                || resends && record.stored_at < started_at
        };
        let is_duplicate = self.records.iter().any(|record| record.chart == chart && !is_repeat_allowed(record));
        if !std::mem::take(&mut self.has_consent) && is_duplicate {
            self.violations.push(format!("{chart} was sent twice"));
        }
    }

    fn record_success(&mut self, charts: &[String]) {
        self.clock += 1;
        for chart in charts.iter().filter(|chart| self.records.iter().all(|record| record.chart != **chart)) {
            self.violations.push(format!("{chart} is missing from a run that succeeded"));
        }
        let attempted = self.attempted_charts.entry(self.lineage.started_at).or_default();
        for record in
            self.records.iter_mut().filter(|record| charts.contains(&record.chart) || attempted.contains(&record.chart))
        {
            record.released_at.get_or_insert(self.clock);
        }
    }
}

struct Scenario<'w> {
    random: fastrand::Rng,
    sandbox: Sandbox,
    app: Arc<Mutex<FakeApp>>,
    server: &'w MockServer,
    /// The ids of the loop body's steps, in order. The one that starts with `save` is the write.
    step_ids: Vec<String>,
    api_version: u32,
    has_full_effect: bool,
    rows: Vec<[String; 2]>,
    next_id: u32,
    lineages: HashMap<RunId, Lineage>,
    exports: Vec<(PathBuf, Lineage)>,
    log: Vec<String>,
}

impl Scenario<'_> {
    fn generate_id(&mut self) -> u32 {
        self.next_id += 1;
        self.next_id
    }

    fn write_files(&self) {
        let selector =
            if self.has_full_effect { "chart: {param: chart}, note: {param: note}" } else { "chart: {param: chart}" };
        let binding = format!(
            r#", risk: irreversible, api_binding: {{url_template: /api/v{}/notes, body_template: {{chart: "{{chart}}", note: "{{note}}"}},
            effects: [{{kind: record_written, match: {{{selector}}}, count_new_only: true, timeout_s: 0}}]}}"#,
            self.api_version
        );
        let format_state = |(index, id): (usize, &String)| {
            let binding = if id.starts_with("save") { &binding } else { "" };
            let next = self.step_ids.get(index + 1).map_or("end", |id| id);
            format!("      {id}: {{step: {{action: wait{binding}}}, transitions: [{next}]}}\n")
        };
        let states: String = self.step_ids.iter().enumerate().map(format_state).collect();
        let main_graph = "program:\n  states:\n    each: {loop: {relation: rows, body: one}, transitions: [done]}\n    done: {outcome: success}";
        self.sandbox.write_file(
            "program.yaml",
            format!("{main_graph}\nsubflows:\n  one:\n    states:\n{states}      end: {{outcome: success}}\n"),
        );
        let rows: String = self.rows.iter().map(|[chart, note]| format!("{chart},{note}\n")).collect();
        self.sandbox.write_file("rows.csv", format!("chart,note\n{rows}"));
    }

    fn edit_program(&mut self) {
        let id = self.generate_id();
        let index = self.random.usize(..self.step_ids.len());
        match self.random.u8(..5) {
            0 => self.step_ids[index] += &id.to_string(),
            1 => self.step_ids.insert(index, format!("pause{id}")),
            2 => self.random.shuffle(&mut self.step_ids),
            3 => self.api_version += 1,
            _ => self.has_full_effect ^= true,
        }
        self.log.push(format!("program: {:?} v{} {}", self.step_ids, self.api_version, self.has_full_effect));
    }

    fn edit_worklist(&mut self) {
        let id = self.generate_id();
        let index = self.random.usize(..self.rows.len());
        match self.random.u8(..4) {
            0 => self.rows[index][1] = format!("edited{id}"),
            1 => self.rows.insert(index, [format!("chart{id}"), "routine".to_owned()]),
            2 if self.rows.len() > 1 => drop(self.rows.remove(index)),
            _ => self.random.shuffle(&mut self.rows),
        }
        self.log.push(format!("worklist: {:?}", self.rows));
    }

    fn start_run(&mut self, resends: bool) -> Option<Debugger> {
        let config = self.server.write_deployment(&self.sandbox);
        let rows = self.sandbox.get_path("rows.csv").display().to_string();
        let flags = RunFlags::parse_from(["flowstep", "--config", &config, "--worklist", &rows]);
        let started = Debugger::start_unattended_run(
            &self.sandbox.get_data_directory(),
            &self.sandbox.get_path("program.yaml"),
            &flags,
            if resends { ResendPolicy::Allow } else { ResendPolicy::Refuse },
        );
        self.log.push(format!("run, again: {resends}, refused: {}", started.is_err()));
        let mut app = self.app.lock().unwrap();
        app.clock += 1;
        app.lineage = Lineage { started_at: app.clock, resends };
        let debugger =
            started.inspect_err(|error| assert!(error.format_line().contains("--again"), "{error:?}")).ok()?;
        self.lineages.insert(debugger.get_run().get_id().clone(), app.lineage);
        Some(debugger)
    }

    fn open_random_run(&mut self) -> Option<Debugger> {
        let mut run_ids: Vec<_> =
            self.sandbox.get_data_directory().list_runs().into_iter().map(|summary| summary.run).collect();
        run_ids.sort_by_key(|run_id| self.lineages[run_id].started_at);
        let run_id = self.random.choice(run_ids)?;
        self.app.lock().unwrap().lineage = self.lineages[&run_id];
        self.log.push(format!("open {run_id}"));
        let mut debugger =
            self.sandbox.try_open_target(&run_id, &["--config", &self.server.write_deployment(&self.sandbox)]).unwrap();
        debugger.confirm_edit();
        Some(debugger)
    }

    /// Runs `debugger` to its end with a random fault. If the run succeeds, checks that no record is missing.
    fn continue_run(&mut self, mut debugger: Debugger, gives_consent: bool) {
        let faults = [
            InjectedFault::KillBeforeStoring,
            InjectedFault::KillAfterStoring,
            InjectedFault::Reject,
            InjectedFault::FailAfterStoring,
        ];
        let fault = (faults[self.random.usize(..4)], self.random.u32(..5));
        self.app.lock().unwrap().fault = Some(fault);
        let mut result = debugger.run_to_end(None, &mut |_| {});
        debugger.set_attended();
        while let Some(Pause::PriorWrite(write_id)) =
            debugger.get_run().get_head().moment.get_pause().filter(|_| gives_consent && result.is_ok())
        {
            let command = self.choose_consent(&debugger, write_id);
            self.log.push(command.clone());
            result = debugger.try_command(&command).map(drop);
            self.app.lock().unwrap().has_consent = false;
            if debugger.get_run().get_head().moment.stop.is_none() {
                result = result.and_then(|()| debugger.run_to_end(None, &mut |_| {}));
            }
        }
        let head = debugger.get_run().get_head().clone();
        let mut app = self.app.lock().unwrap();
        self.log.push(format!(
            "  {fault:?}: {:?} {:?}, killed: {}",
            result.err().map(|error| error.message),
            head.moment.get_outcome(),
            app.is_killed
        ));
        if head.moment.stop == Some(Stop::Success) && !app.is_killed {
            let setup = debugger.get_run().load_setup(head.setup_id).unwrap();
            let rows = setup.get_worklist("rows").unwrap();
            app.record_success(
                &(0..rows.len()).map(|index| rows.iter_row(index).next().unwrap().1.to_owned()).collect::<Vec<_>>(),
            );
        }
        drop(debugger);
        if std::mem::take(&mut app.is_killed) {
            std::fs::remove_dir_all(&app.directories[0]).unwrap();
            std::fs::rename(&app.directories[1], &app.directories[0]).unwrap();
        }
    }

    /// Returns the `consent` command of a user who reads only the prompt, and searches the records for its chart.
    fn choose_consent(&mut self, debugger: &Debugger, write_id: u32) -> String {
        let history = debugger.get_run();
        let write = history.get_write(write_id).unwrap();
        let scope = debugger.get_setup().build_scope(&history.get_head().moment.stack);
        let mut app = self.app.lock().unwrap();
        let is_stored = |chart: &str| app.records.iter().any(|record| record.chart == chart);
        let pending_chart = scope.get_value("chart").unwrap();
        let sent_chart = write.rows.first().map_or(pending_chart, |(_, cells)| &cells["chart"]);
        let was_marked_done = self.log.last().is_some_and(|line| *line == format!("consent done {write_id}"));
        let verb = match (is_stored(sent_chart), is_stored(pending_chart)) {
            (true, _) if !was_marked_done && self.random.u8(..8) > 0 => "done",
            (_, true) if was_marked_done => "skip",
            _ => "again",
        };
        app.has_consent = verb == "again";
        format!("consent {verb} {write_id}")
    }

    fn export_run(&mut self) {
        let Some(debugger) = self.open_random_run() else { return };
        let id = self.generate_id();
        let file = self.sandbox.get_path(&format!("export{id}.flowstep"));
        debugger.get_run().export_archive(&file, ExportOptions::Full).unwrap();
        self.exports.push((file, self.lineages[debugger.get_run().get_id()]));
        self.log.push(format!("export {id}"));
    }

    fn import_run(&mut self) {
        let Some((file, lineage)) = self.random.choice(&self.exports) else { return };
        let summary = self.sandbox.get_data_directory().import_archive(file).unwrap();
        self.log.push(format!("import {:?} as {}", file.file_name(), summary.run));
        self.lineages.insert(summary.run, *lineage);
    }

    fn delete_runs(&mut self) {
        let data_directory = self.sandbox.get_data_directory();
        let is_prune = self.random.bool();
        self.log.push(format!("delete, prune: {is_prune}"));
        if is_prune {
            data_directory.prune_runs(flowstep::run::PruneOptions::default()).unwrap();
        } else {
            data_directory.remove_runs(&data_directory.list_runs()).unwrap();
        }
    }

    fn apply_random_operation(&mut self) {
        let operation = self.random.u8(..16);
        let debugger = match operation {
            0..=2 => self.start_run(false),
            3 if self.random.u8(..3) == 0 => self.start_run(true),
            3..=8 => self.open_random_run(),
            9 | 10 => return self.edit_program(),
            11 | 12 => return self.edit_worklist(),
            13 => return self.export_run(),
            14 => return self.import_run(),
            _ => return self.delete_runs(),
        };
        let Some(mut debugger) = debugger else { return };
        if operation >= 7 {
            let command = format!("rewind {}", self.random.u32(..=debugger.get_run().get_head_id()));
            self.log.push(format!("{command}: {}", debugger.try_command(&command).is_ok()));
        }
        let gives_consent = self.random.bool();
        self.continue_run(debugger, gives_consent);
    }
}

/// Runs the sequence for `seed`, and returns how many records it stored.
fn run_sequence(seed: u64, server: &MockServer, app: &Arc<Mutex<FakeApp>>) -> usize {
    let sandbox = Sandbox::new();
    *app.lock().unwrap() =
        FakeApp { directories: [sandbox.get_path("home"), sandbox.get_path("killed")], ..FakeApp::default() };
    let mut scenario = Scenario {
        random: fastrand::Rng::with_seed(seed),
        sandbox,
        app: app.clone(),
        server,
        step_ids: vec!["pause".to_owned(), "save".to_owned()],
        api_version: 1,
        has_full_effect: true,
        rows: ["a", "b", "c"].map(|chart| [chart.to_owned(), "routine".to_owned()]).into(),
        next_id: 0,
        lineages: HashMap::new(),
        exports: Vec::new(),
        log: Vec::new(),
    };
    scenario.write_files();
    let first_run = scenario.start_run(false).unwrap();
    scenario.continue_run(first_run, false);
    for _ in 0..OPERATION_COUNT {
        scenario.apply_random_operation();
        scenario.write_files();
        let violations = std::mem::take(&mut app.lock().unwrap().violations);
        assert!(violations.is_empty(), "seed {seed}: {violations:?}\n{}", scenario.log.join("\n"));
    }
    app.lock().unwrap().records.len()
}

/// `FLOWSTEP_TEST_SEQUENCES` gives the seeds, as `START..END`.
#[test]
fn random_operations_neither_duplicate_nor_lose_records() {
    let seeds = std::env::var("FLOWSTEP_TEST_SEQUENCES").unwrap_or("0..40".to_owned());
    let (start, end) = seeds.split_once("..").unwrap();
    let seeds = start.parse::<u64>().unwrap()..end.parse().unwrap();
    let app = Arc::<Mutex<FakeApp>>::default();
    let server_app = app.clone();
    let server = MockServer::from_handler(move |request, _| Some(server_app.lock().unwrap().handle_request(request)));
    let record_count: usize = seeds.clone().map(|seed| run_sequence(seed, &server, &app)).sum();
    println!("{} sequences stored {record_count} records", seeds.clone().count());
    assert!(record_count >= seeds.count(), "the sequences hardly wrote anything");
}
