use insta::assert_snapshot;

use crate::support::{Sandbox, ScriptRunner};

#[test]
fn stops_at_each_breakpoint_kind() {
    let script = "break open_tasks; continue; break row 2; continue; break write if chart == C-317; continue; delete; break save hit 4+; continue; continue; continue; break sav";
    assert_snapshot!(
        Sandbox::from_fixed_intake().open_program().record_transcript(script)
            + &Sandbox::from_sample("recovery")
                .open_program()
                .record_transcript("break guard; break handled; continue; continue; delete 1; reverse")
    );
}

#[test]
fn stops_at_same_moments_forward_and_backward() {
    let locations = ["save", "flag", "filed", "write", "row 3", "is_urgent"];
    let qualifiers =
        ["", " hit 2", " hit 3+", " if urgent == yes", " hit 2 if urgent == no", " if text 'Marked urgent'"];
    let mut random = fastrand::Rng::with_seed(5);
    let mut stop_count = 0;
    for _ in 0..25 {
        let sandbox = Sandbox::from_fixed_intake();
        let mut debugger = sandbox.open_program();
        let script = [(); 2]
            .map(|()| format!("break {}{}", locations[random.usize(..6)], qualifiers[random.usize(..6)]))
            .join("; ");
        debugger.run_script(&script);
        let mut collect_stops = |command| {
            std::iter::from_fn(|| {
                (debugger.run_script(command)["stopped"] == "breakpoint")
                    .then(|| debugger.get_position().unwrap().moment)
            })
            .collect::<Vec<_>>()
        };
        let executed = collect_stops("continue");
        let mut reversed = collect_stops("reverse");
        let replayed = collect_stops("continue");
        reversed.reverse();
        assert_eq!((&executed, &executed), (&reversed, &replayed), "{script}");
        stop_count += executed.len();
    }
    assert!(stop_count > 50);
}

#[test]
fn retains_breakpoint_state_after_reload() {
    let sandbox = Sandbox::from_fixed_intake();
    let mut debugger = sandbox.open_program();
    debugger.run_script("break type_note; continue");
    sandbox.edit_file(
        "program.yaml",
        "      find_chart:\n",
        "      first: {step: {action: wait}, transitions: [find_chart]}\n      find_chart:\n",
    );
    assert_eq!(
        debugger.record_transcript("reload; continue"),
        "reload: 1#4 row 1 open_form -> type_note\ncontinue: 1#11 row 2 open_form -> type_note (breakpoint)\n"
    );
}

#[test]
fn persists_interactive_breakpoints_and_ignores_them_in_scripts() {
    let sandbox = Sandbox::from_fixed_intake();
    let reopen_run = |is_attended| {
        let mut debugger = sandbox.try_open_target("last", &[]).unwrap();
        if is_attended {
            debugger.set_attended();
        }
        debugger
    };
    let mut original = sandbox.open_program();
    original.set_attended();
    original.run_script(
        "break save hit 2+ if chart != 'a; \"b\"'; step; break on write; break row 4;  watch urgent == yes",
    );
    original.run_script("break 'flag' hit 9 if urgent == no; toggle filed; toggle filed");
    let expected = [original.run_script("break"), original.run_script("watch")].map(|reply| reply.to_string());
    drop(original);
    assert_eq!(reopen_run(false).run_script("break filed; delete filed; continue")["stopped"], "end");
    let mut reopened = reopen_run(true);
    reopened.run_script("goto 1");
    assert_eq!([reopened.run_script("break"), reopened.run_script("watch")].map(|reply| reply.to_string()), expected);
    assert_eq!(reopened.run_script("continue")["stopped"], "breakpoint");
}

#[test]
fn does_not_persist_breakpoint_or_watch_containing_secret() {
    let sandbox = Sandbox::new();
    let sample_directory = flowstep::debugger::samples::Sample::from_name("sign-in")
        .unwrap()
        .create_copy(&sandbox.get_data_directory())
        .unwrap();
    let mut debugger = sandbox.try_open_target(sample_directory.to_str().unwrap(), &[]).unwrap();
    debugger.set_attended();
    debugger.run_script(
        "step; watch text 'is sample-secret'; break write if not text 'sample-secret'; watch text 'Harmless'",
    );
    drop(debugger);
    assert!(sandbox.has_stored_text("Harmless") && !sandbox.has_stored_text("sample-secret"));
}
