//! Engine components, compared with reference results.

use std::collections::HashSet;
use std::sync::Arc;

use flowstep::backends::sim::SimBackend;
use flowstep::document::SourceFile;
use flowstep::engine::{
    self, ApiAccess, AppKind, Backend, CheckId, Delivery, ExecutionContext, Input, Inputs, LiveApp, Pause, Record,
    RecordAccess, RecordValue, Records, ResolvedCheck, Scope, Screen, ScreenText, Secrets, SlotChange, StepOverrides,
    Stop, TextPresence, Truth, WriteLog,
};
use flowstep::program::LoadedProgram;
use flowstep::run::AppScript;

use crate::support::read_json_lines;

#[test]
fn computes_same_similarity_as_difflib() {
    for case in read_json_lines("ratios.jsonl") {
        let lines = ScreenText::new(vec![case[0].as_str().unwrap().into()]);
        assert_eq!(lines.find_nearest_line(case[1].as_str().unwrap()).unwrap().1, case[2].as_f64().unwrap(), "{case}");
    }
}

#[test]
fn reports_loose_match_only_without_exact_match() {
    let lines = ScreenText::new(vec!["Jane Sample —MRN P1".into(), "Encounters".into()]);
    let presences = ["jane  SAMPLE - mrn p1", "MRN P2", "Encounter saved", "Discharged", " "]
        .map(|text| lines.compute_presence(text));
    assert_eq!(
        presences,
        [
            TextPresence::Exact,
            TextPresence::LongSubstring,
            TextPresence::SimilarLine,
            TextPresence::Absent,
            TextPresence::Absent
        ]
    );
}

#[test]
fn matches_reference_vector_at_every_records_version() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut versions = vec![(Records::default(), Vec::<Option<Record>>::new())];
    for _ in 0..400 {
        let base_index = if random.u8(..8) == 0 { random.usize(..versions.len()) } else { versions.len() - 1 };
        let (mut records, mut reference) = versions[base_index].clone();
        let record = Record(vec![("n".into(), RecordValue::Int(random.i64(..4).rem_euclid(4)))]);
        if reference.is_empty() || random.bool() {
            records.insert_record(record.clone());
            reference.push(Some(record));
        } else {
            let slot = random.usize(..reference.len());
            let record = random.bool().then_some(record);
            records.apply_change(SlotChange { slot: slot as u32, record: record.clone().map(Arc::new) });
            reference[slot] = record;
        }
        versions.push((records, reference));
    }
    for (records, reference) in &versions {
        for selector in [vec![], vec![("n".into(), "2".into())]] {
            let actual: Vec<_> =
                records.list_matching_rows(&selector).into_iter().map(|row| (*row.record).clone()).collect();
            assert_eq!(
                actual,
                reference
                    .iter()
                    .flatten()
                    .filter(|record| record.matches_selector(&selector))
                    .cloned()
                    .collect::<Vec<_>>()
            );
        }
    }
}

#[test]
fn reveals_concealed_text_only_with_its_secret() {
    let secrets = Secrets::new([("pin".into(), "1234".into()), ("long".into(), "12345".into())]);
    let concealed = secrets.conceal_text(&"a 12345 b 1234".into());
    assert_eq!(&*Secrets::mask_concealed_text(&concealed), "a *** b ***");
    assert_eq!(secrets.reveal_text(&concealed).as_deref(), Ok("a 12345 b 1234"));
    assert_eq!(Secrets::default().reveal_text(&concealed), Err("long".into()));
}

/// A scripted backend whose next wait is interrupted if the flag is true. The interrupt clears the flag.
struct InterruptedBackend(SimBackend, bool);

impl Backend for InterruptedBackend {
    fn get_time(&self) -> f64 {
        self.0.get_time()
    }

    fn capture_screen(&mut self) -> Arc<Screen> {
        self.0.capture_screen()
    }

    fn wait_for_change(&mut self, deadline: f64) -> Result<u32, Pause> {
        if std::mem::take(&mut self.1) { Err(Pause::Interrupted) } else { self.0.wait_for_change(deadline) }
    }

    fn send_input(&mut self, input: &Input) -> Result<Delivery, Pause> {
        self.0.send_input(input)
    }

    fn get_app_kind(&self) -> AppKind {
        self.0.get_app_kind()
    }

    fn recall_check_result(&mut self, check: &ResolvedCheck, scope: &Scope, timeout: f64) -> Option<Truth> {
        self.0.recall_check_result(check, scope, timeout)
    }

    fn get_assumed_result(&self, check_id: CheckId) -> Option<Truth> {
        self.0.get_assumed_result(check_id)
    }

    fn get_cached_records(&self) -> Option<&Records> {
        self.0.get_cached_records()
    }

    fn get_record_store(&mut self) -> Option<&mut dyn RecordAccess> {
        self.0.get_record_store()
    }

    fn get_api_client(&mut self) -> Option<&mut dyn ApiAccess> {
        self.0.get_api_client()
    }

    fn get_form_access(&mut self) -> Option<&mut dyn flowstep::engine::FormAccess> {
        None
    }

    fn get_write_log(&mut self) -> Option<&mut dyn WriteLog> {
        self.0.get_write_log()
    }

    fn get_live_app(&mut self) -> Option<&mut dyn LiveApp> {
        self.0.get_live_app()
    }
}

#[test]
fn resumes_interrupted_wait_without_resending_input() {
    let program = LoadedProgram::new(
        SourceFile::new("p.yaml", "steps: [{action: key, key: Enter, expect: [text 'Done' within 1000000s]}]"),
        None,
    )
    .into_program()
    .unwrap()
    .0;
    let script =
        AppScript::new(SourceFile::new("app.yaml", "{start: a, screens: {a: {text: [{name: Done, after: 86400}]}}}"))
            .unwrap();
    let inputs = Inputs::default();
    let secrets = Secrets::default();
    let confirmed = HashSet::new();
    let overrides = StepOverrides::default();
    let context = ExecutionContext {
        program: &program,
        inputs: &inputs,
        secrets: &secrets,
        confirmed_effects: &confirmed,
        model_budget: None,
    };
    let mut backend = InterruptedBackend(SimBackend::from_script(Arc::new(script), Records::default()), true);
    let start_moment = engine::start_run(context, Arc::default(), &mut backend);
    let interrupted = engine::run_state(context, &start_moment.machine_after, None, &mut backend, &overrides);
    assert_eq!(interrupted.get_pause(), Some(Pause::Interrupted));
    let resumed = engine::run_state(context, &interrupted.machine_after, Some(&interrupted), &mut backend, &overrides);
    assert_eq!(
        (&resumed.stop, resumed.iter_inputs().count(), resumed.duration_seconds),
        (&Some(Stop::Success), 1, 86400.0)
    );
}
