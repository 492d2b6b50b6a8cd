//! In a real Chromium: an input reaches the element that it was aimed at, or is not sent and has a typed cause.

use std::sync::Arc;

use flowstep::drivers::{
    CaptureOptions, DefaultDriverFactory, DeviceInput, Driver, DriverFactory, DriverOptions, MouseButton,
};
use flowstep::engine::{ElementLookup, Obstruction, Secrets};
use flowstep::program::Locator;
use serde_json::Value;

use crate::browser::{list_page_events, open_steps, serve_page};
use crate::mock_server::MockServer;
use crate::support::{ProcessOutput, Sandbox, ScriptRunner, get_project_path, wait_until};

/// Loads the page of `server` in `driver`, and returns its visible text lines.
fn load_page(driver: &mut dyn Driver, server: &MockServer) -> Vec<String> {
    driver.get_navigator().unwrap().reset_app(&server.url.parse().unwrap()).unwrap();
    capture_lines(driver)
}

fn capture_lines(driver: &mut dyn Driver) -> Vec<String> {
    let mut lines = Vec::new();
    let options = CaptureOptions { secrets: &Secrets::default(), requires_settled: false };
    let status = driver.capture_frame(&options, &mut |frame| {
        lines = frame.screen.text.unwrap().get_lines().iter().map(ToString::to_string).collect();
        Ok(())
    });
    status.unwrap();
    lines
}

fn launch_driver() -> Box<dyn Driver> {
    DefaultDriverFactory.connect_driver(&DriverOptions::default(), Arc::default()).unwrap()
}

fn build_locator(frames: &[&str], selector: &str) -> Locator {
    let frames = frames.iter().map(|frame| (*frame).into()).collect();
    Locator { selector: Some(selector.into()), frames, ..Locator::default() }
}

fn explain_steps(server: &MockServer, steps: &[&str]) -> Value {
    open_steps(server, &Sandbox::with_ocr_models(), "", steps).run_script("continue; why")
}

/// Each line of `matches.jsonl` is a selector and the texts that Playwright 1.66 gave, or null for an error.
#[test]
#[ignore = "needs Chromium"]
fn selects_same_elements_as_playwright() {
    let read_file =
        |name: &str| std::fs::read_to_string(get_project_path(&format!("tests/data/selectors/{name}"))).unwrap();
    let page = read_file("page.html");
    let mut driver = launch_driver();
    load_page(&mut *driver, &MockServer::from_handler(move |_, _| Some((200, page.clone()))));
    for line in read_file("matches.jsonl").lines() {
        let (selector, expected): (String, Option<Vec<String>>) = serde_json::from_str(line).unwrap();
        let elements = driver.get_element_tree().unwrap().select_elements(&build_locator(&[], &selector));
        let texts = elements.map(|elements| elements.iter().map(|element| element.text.to_string()).collect());
        assert_eq!(texts, expected, "{selector}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn reports_obstructions_and_only_exposed_text() {
    let server = serve_page(
        r#"<style>iframe { width: 200px; height: 60px } .cover { position: absolute; inset: 0; background: navy; color: navy }</style>
        <div style="position: relative"><button id=covered>Covered</button><div class=cover><b>Banner</b></div></div>
        <button id=hidden hidden>Hidden</button><button id=clear style="opacity: 0">Clear</button>
        <div style="max-height: 0; overflow: hidden"><button id=collapsed>Collapsed</button></div>
        <div inert><button id=inert></button></div><fieldset disabled><button><b id=inner>Disabled</b></button></fieldset>
        <label id=label><input type=checkbox disabled>Label</label><div aria-disabled=true><a id=link href=/>Link</a></div>
        <div style="height: 30px; overflow: auto"><div style="height: 90px"></div><button id=scrolled>Scrolled</button></div>
        <p style="color: transparent">Colourless</p><div style="opacity: .05"><p>Faint</p></div>
        <p style="pointer-events: none">Toast</p><p style="width: 1px; height: 1px; overflow: hidden">Spoken</p>
        <iframe id=turned style="rotate: 180deg" srcdoc="<button>Turned</button>"></iframe>
        <iframe id=scaled style="scale: .5" srcdoc="<button>Scaled</button>"></iframe>
        <div style="position: relative"><iframe id=under srcdoc="<button>Under</button>"></iframe><div class=cover></div></div>
        <button id=far style="margin-top: 900px">Far</button>"#,
    );
    let mut driver = launch_driver();
    assert_eq!(load_page(&mut *driver, &server), ["Banner", "Disabled", "Label", "Link", "Toast", "Scaled"]);
    for (frames, selector, expected) in [
        (&[][..], "#covered", "is covered by div.cover \"Banner\""),
        (&[], "#hidden", "is hidden"),
        (&[], "#clear", "is transparent"),
        (&[], "#collapsed", "is hidden"),
        (&[], "#inert", "takes no pointer events"),
        (&[], "#inner", "is disabled"),
        (&[], "#label", "is disabled"),
        (&[], "#link", "is disabled"),
        (&[], "#scrolled", "is scrolled out of view"),
        (&[], "#far", "is scrolled out of view"),
        (&["#turned"], "button", "is in a rotated or skewed frame"),
        (&["#under"], "button", "is covered by div.cover"),
        (&["#scaled"], "button", ""),
    ] {
        let lookup = driver.get_element_tree().unwrap().locate_element(&build_locator(frames, selector));
        let ElementLookup::Unique { obstruction, .. } = lookup else { panic!("{selector}: {lookup:?}") };
        assert_eq!(
            obstruction.as_ref().map(Obstruction::to_string).unwrap_or_default(),
            expected,
            "{frames:?} {selector}"
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn withholds_click_if_page_changes_after_last_check() {
    let server = serve_page(
        r#"<button id=keep onclick="got('keep')">Keep</button><button id=delete onclick="got('delete')">Delete</button>
        <script>onkeydown = () => keep.remove()</script>"#,
    );
    let mut driver = launch_driver();
    load_page(&mut *driver, &server);
    let (locator, point) = (build_locator(&[], "#keep"), [20, 20]);
    let lookup = driver.get_element_tree().unwrap().hover_element(&locator, point);
    assert!(matches!(lookup, ElementLookup::Unique { obstruction: None, .. }), "{lookup:?}");
    driver.get_element_tree().unwrap().guard_click();
    driver.send_input(DeviceInput::Key("a"));
    driver.send_input(DeviceInput::Click { point, button: MouseButton::Left, click_count: 1 });
    let interceptor = wait_until(|| {
        driver.flush_events();
        driver.get_element_tree().unwrap().take_click_interceptor()
    });
    assert_eq!(
        (interceptor.to_string(), list_page_events(&server)),
        ("button#delete \"Delete\"".to_owned(), Vec::new())
    );
}

#[test]
#[ignore = "needs Chromium"]
fn lists_candidates_with_locators_that_select_one() {
    let server = serve_page(
        r#"<table><tr><td>Ada O'Park<td><button onclick="got('ada')">Open</button><tr><td>Bo Lind<td><button>Open</button>
        <tr><td>Bo Lind<td><button onclick="got('bo')">Open</button></table>
        <a href=#issue>New</a><a href="javascript:void got('tag')">New</a>
        <iframe name=a srcdoc="<button>Go</button>"></iframe><iframe name=b srcdoc="<button onclick=top.eval(`got('b')`)>Go</button>"></iframe>"#,
    );
    let mut steps = Vec::new();
    for (locator, expected_count, indices) in [
        ("{role: button, name: Open}", 3, &[0, 2][..]),
        ("{selector: button, frame_path: [iframe]}", 2, &[1]),
        ("{selector: text=New}", 2, &[1]),
    ] {
        let explanation = explain_steps(&server, &[&format!("action: click, anchor: {{structural: {locator}}}")]);
        let candidates = explanation["candidates"].as_array().unwrap();
        assert_eq!((explanation["cause"].as_str(), candidates.len()), (Some("target_ambiguous"), expected_count));
        steps.extend(indices.iter().map(|index| {
            let candidate = &candidates[*index];
            let locator = format!("{{selector: {}, frame_path: {}}}", candidate["selector"], candidate["frames"]);
            format!("action: click, anchor: {{structural: {locator}}}")
        }));
    }
    assert!(steps[0].contains("has-text") && steps[1].contains("nth=2") && steps[3].contains("href"), "{steps:?}");
    explain_steps(&server, &steps.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(list_page_events(&server), ["ada", "bo", "b", "tag"]);
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn names_cause_of_input_that_is_not_sent() {
    let server = serve_page(
        r#"<script>oninput = onclick = (event) => event.target.matches('#other, button') && got(event.target.id)</script>
        <input id=other><input id=full value=x><input id=due type=date><input id=old value=Old onclick=select()>
        <input id=stolen onclick=other.focus()><input id=robbed onclick=full.focus()><input id=shy onmousedown="return false">
        <input id=early oninput="value.length == 2 && other.focus()"><p><button id=off aria-disabled=true>Submit order</button>
        <div style="position: relative"><button id=under>Under</button><div id=veil style="position: absolute; inset: 0"></div></div>"#,
    );
    for (step, expected_cause, expected_fact) in [
        ("action: click, anchor: @off", "target_disabled", "#off is disabled"),
        ("action: click, anchor: @under", "target_covered", "#under is covered by div#veil"),
        ("action: click, anchor: {ocr_text: Submit order}", "hazard_blocked", "\"Submit order\" is disabled"),
        ("action: click, anchor: {structural: {selector: 'a:no('}}", "locator_invalid", "brackets are unbalanced"),
        ("action: type, anchor: @stolen, text: abc", "hazard_blocked", "the text for stolen would go to other"),
        ("action: type, anchor: @robbed, text: abc", "focus_elsewhere", "full has the focus"),
        ("action: type, anchor: @shy, text: abc", "focus_elsewhere", "no field has the focus"),
        ("action: type, anchor: @early, text: abcd", "typing_mismatch", "the focus moved from early to other"),
        ("action: type, anchor: @due, text: '03042031'", "segmented_field", "due is a date field"),
        ("action: type, anchor: @old, text: New", "typing_not_appended", "\"Old\""),
    ] {
        let explanation = explain_steps(&server, &[step]);
        assert_eq!(explanation["cause"], expected_cause, "{step}: {}", explanation["summary"]);
        assert!(explanation["summary"].as_str().unwrap().contains(expected_fact), "{}", explanation["summary"]);
    }
    assert_eq!(list_page_events(&server), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn waits_for_debounce_and_for_target_to_be_enabled() {
    let server = serve_page(
        r#"<input id=name oninput="clearTimeout(this.timer); this.timer = setTimeout(() => first.textContent = value, 400)">
        <p id=first onclick="got(textContent); setTimeout(() => save.disabled = false, 400)">Stale</p>
        <button id=save disabled onclick="got('saved')">Save</button>"#,
    );
    let steps =
        ["action: type, anchor: @name, text: Bea", "action: click, anchor: @first", "action: click, anchor: @save"];
    assert_eq!(explain_steps(&server, &steps)["outcome"], "success");
    assert_eq!(list_page_events(&server), ["Bea", "saved"]);
}

#[test]
#[ignore = "needs Chromium"]
fn answers_http_authentication_from_environment() {
    let server = MockServer::from_handler(|request, _| {
        let is_authorized =
            request.headers.contains(&("authorization".to_owned(), "Basic YWRhOnBAc3M6JTQx".to_owned()));
        Some(if is_authorized {
            (200, "<button onclick=\"fetch('/got?x')\">Go</button>".to_owned())
        } else {
            (401, String::new())
        })
    });
    let sandbox = Sandbox::new();
    sandbox.write_file("program.yaml", "steps: [{action: click, anchor: {structural: {selector: button}}}]");
    let run_with = |credentials: &str| -> ProcessOutput {
        let mut process = sandbox.build_process(&["run", "program.yaml", "--url", &server.url]);
        process.env("FLOWSTEP_HTTP_AUTH", credentials).output().unwrap().into()
    };
    let refused = run_with("ada:wrong-one");
    assert!(refused.stderr.contains("HTTP 401") && !refused.stderr.contains("wrong-one"), "{}", refused.stderr);
    assert_eq!((run_with("ada:p@ss:%41").exit_code, list_page_events(&server).len()), (0, 1));
    assert!(!sandbox.has_stored_text("ada:"));
}

/// These seeds have frames, shadow DOM, keys, lists, overlays, scrolling, redirects, and a known difference.
#[test]
#[ignore = "needs Chromium and Python"]
fn equals_recorded_openadapt_results_on_generated_apps() {
    let output = std::process::Command::new("python3")
        .args(["-B", "tests/differential", "compare", env!("CARGO_BIN_EXE_flowstep")])
        .args(["13", "17", "24", "27", "42", "55", "71", "92", "127", "141", "144", "164"])
        .current_dir(get_project_path(""))
        .output()
        .map(ProcessOutput::from)
        .unwrap();
    assert_eq!(output.exit_code, 0, "{}{}", output.stdout, output.stderr);
}

/// Each button changes the text within the settle period, by one way of scheduling work.
#[test]
#[ignore = "needs Chromium"]
fn captures_changes_that_are_scheduled_within_settle_period() {
    let server = serve_page(
        r#"<script>
        const show = (text) => (result.textContent = text);
        const repeat = (schedule, text, end = performance.now() + 80) =>
            performance.now() < end ? schedule(() => repeat(schedule, text, end)) : show(text);
        const post = (callback, { port1, port2 } = new MessageChannel()) => ((port1.onmessage = callback), port2.postMessage(0));
        const actions = {
            timer: () => setTimeout(show, 80, 'timer'),
            chain: () => repeat((callback) => setTimeout(callback, 10), 'chain'),
            frames: () => repeat(requestAnimationFrame, 'frames'),
            messages: () => repeat(post, 'messages'),
            task: () => scheduler.postTask(() => show('task'), { delay: 80 }),
        };
        </script><p id=result>none</p><button onclick="actions[Object.keys(actions)[this.value++]]()" value=0
            style="position: fixed; left: 0; top: 100px; width: 100px; height: 50px"></button>"#,
    );
    let mut driver = launch_driver();
    load_page(&mut *driver, &server);
    for expected in ["timer", "chain", "frames", "messages", "task"] {
        driver.send_input(DeviceInput::Click { point: [50, 120], button: MouseButton::Left, click_count: 1 });
        assert_eq!(capture_lines(&mut *driver), [expected]);
    }
}
