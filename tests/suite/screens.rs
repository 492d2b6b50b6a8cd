//! The terminal interface, rendered into a buffer.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use flowstep::debugger::{Debugger, WorkerUpdate, build_view_update, execute_and_report};
use flowstep::tui::{DebuggerScreen, StartScreen, Theme, UiRequest};
use insta::assert_snapshot;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::support::{Sandbox, read_json_lines};

/// A `Screen` and its `Debugger`, which run on one thread.
struct ScreenHarness {
    sandbox: Sandbox,
    debugger: Debugger,
    screen: DebuggerScreen,
    size: (u16, u16),
}

fn format_buffer(buffer: &Buffer) -> String {
    let format_row =
        |row: Rect| row.positions().map(|cell| buffer[cell].symbol()).collect::<String>().trim_end().to_owned() + "\n";
    buffer.area.rows().map(format_row).collect()
}

impl ScreenHarness {
    fn new(sandbox: Sandbox, size: (u16, u16)) -> Self {
        Self::from_debugger(sandbox.open_program(), sandbox, size, false)
    }

    fn from_debugger(mut debugger: Debugger, sandbox: Sandbox, size: (u16, u16), shows_tour: bool) -> Self {
        let mut screen = DebuggerScreen::new(
            debugger.build_view().unwrap(),
            Theme::load_built_in("dark").unwrap(),
            sandbox.get_data_directory(),
        );
        if shows_tour {
            screen.start_tour();
        }
        Self { sandbox, debugger, screen, size }
    }

    fn handle_event(&mut self, input: Event) {
        if let Some(UiRequest::RunCommand(command)) = self.screen.handle_event(input) {
            let has_paused =
                execute_and_report(&mut self.debugger, &command, &mut |update| self.screen.apply_update(update));
            self.screen.apply_update(build_view_update(&mut self.debugger));
            if has_paused {
                self.screen.apply_update(WorkerUpdate::ShowDecision);
            }
        }
        self.render_screen();
    }

    /// Sends each character of `keys`, and returns the screen's text. `^` is Ctrl-P; `←`, `↑` and `↓` are arrow keys.
    fn send_keys(&mut self, key_sequence: &str) -> String {
        for key in key_sequence.chars() {
            self.handle_event(Event::Key(match key {
                '\n' => KeyCode::Enter.into(),
                '\t' => KeyCode::Tab.into(),
                '\x1b' => KeyCode::Esc.into(),
                '←' => KeyCode::Left.into(),
                '↑' => KeyCode::Up.into(),
                '↓' => KeyCode::Down.into(),
                '^' => KeyEvent::new(KeyCode::Char('p'), KeyModifiers::CONTROL),
                key => KeyCode::Char(key).into(),
            }));
        }
        self.render_screen()
    }

    /// Clicks on `text`, or on the left margin of its row if `in_margin` is true. Returns the screen's text.
    fn click_text(&mut self, text: &str, in_margin: bool) -> String {
        let screen = self.render_screen();
        let (row, line) = screen.lines().enumerate().find(|(_, line)| line.contains(text)).unwrap();
        let column = if in_margin { 1 } else { line[..line.find(text).unwrap()].chars().count() as u16 };
        self.handle_event(Event::Mouse(MouseEvent {
            kind: MouseEventKind::Down(MouseButton::Left),
            column,
            row: row as u16,
            modifiers: KeyModifiers::NONE,
        }));
        self.render_screen()
    }

    fn render_screen(&mut self) -> String {
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        self.screen.draw_frame(&mut buffer);
        format_buffer(&buffer)
    }
}

#[test]
fn renders_halt_at_three_sizes() {
    for size in [(80, 24), (120, 36), (200, 60)] {
        assert_snapshot!(
            format!("halt_{}x{}", size.0, size.1),
            ScreenHarness::new(Sandbox::from_sample("intake"), size).send_keys("c")
        );
    }
}

#[test]
fn previews_next_state_when_paused() {
    assert_snapshot!(ScreenHarness::new(Sandbox::from_sample("intake"), (100, 24)).send_keys(":step 17\n"));
}

#[test]
fn renders_past_moment_with_records_and_watch() {
    assert_snapshot!(
        ScreenHarness::new(Sandbox::from_sample("refunds"), (120, 36))
            .send_keys(":watch size == small\n:step 5\n6:step\n←")
    );
}

#[test]
fn renders_back_edges_and_handlers_in_graph() {
    assert_snapshot!(ScreenHarness::new(Sandbox::from_sample("recovery"), (60, 34)).send_keys("cz"));
}

#[test]
fn renders_decision_as_dialog() {
    let mut harness = ScreenHarness::new(Sandbox::from_sample("refunds"), (100, 30));
    assert_snapshot!(harness.send_keys("c"));
    assert!(harness.send_keys("↓\nc").contains("ESCALATED"));
}

#[test]
fn renders_help_and_command_palette() {
    let mut harness = ScreenHarness::new(Sandbox::from_sample("intake"), (80, 24));
    assert_snapshot!(harness.send_keys("?") + &harness.send_keys("\x1b^rwnd"));
    assert!(harness.send_keys("\x1b^save\nbc").contains("Breakpoint 1: save."));
}

#[test]
fn completes_and_recalls_commands_at_prompt() {
    let mut harness = ScreenHarness::new(Sandbox::from_sample("intake"), (80, 24));
    assert!(harness.send_keys(":bre\tf\t\t").ends_with(" :break flag\n"));
    assert!(harness.send_keys("if urg\t== yes\n:step\n:↑↑").ends_with(" :break flag if urgent == yes\n"));
    assert!(harness.send_keys("\n:reload sam\t").ends_with(" :reload samples/\n"));
    assert!(harness.send_keys("int\tpro\t").ends_with(" :reload samples/intake/program.yaml\n"));
    harness.sandbox.write_file("my apps/one.yaml", "");
    let typed = format!("\n:backend --app {}my\to\t", harness.sandbox.get_path("").display());
    let expected = if cfg!(windows) { "\\my\" \"apps/one.yaml\n" } else { "/my\\ apps/one.yaml\n" };
    assert!(harness.send_keys(&typed).ends_with(expected));
}

#[test]
fn sets_breakpoints_folds_and_navigates_on_click() {
    let mut harness = ScreenHarness::new(Sandbox::from_sample("intake"), (120, 36));
    assert!(harness.click_text("type_note", true).contains("Breakpoint 1 is set: type_note."));
    assert!(harness.click_text("continue", false).contains("#4 of 4"));
    assert!(harness.click_text("  #2 ", false).contains("#2 of 4"));
    assert!(!harness.click_text("↻", false).contains("ask_staff"));
    assert!(harness.click_text("Source", false).contains("program.yaml:"));
}

#[test]
fn shows_hint_for_each_tour_stage() {
    let sandbox = Sandbox::from_sample("intake");
    let mut harness = ScreenHarness::from_debugger(sandbox.open_program(), sandbox, (80, 24), true);
    let get_hint_line = |screen: String| screen.lines().nth(22).unwrap().to_owned() + "\n";
    let hints_before_edit = ["", "ssss", "c", "w\x1b"].map(|keys| get_hint_line(harness.send_keys(keys)));
    harness.sandbox.edit_file("program.yaml", "Flga", "Flag");
    assert_snapshot!(
        hints_before_edit.concat()
            + &[":reload\n", "r", "c"].map(|keys| get_hint_line(harness.send_keys(keys))).concat()
    );
}

#[test]
fn lists_samples_on_start_screen() {
    let mut buffer = Buffer::empty(Rect::new(0, 0, 80, 24));
    StartScreen::new(&Sandbox::new().get_data_directory()).draw_frame(&Theme::build_plain(), &mut buffer);
    assert_snapshot!(format_buffer(&buffer));
}

#[test]
fn overrides_only_roles_named_in_theme_file() {
    let sandbox = Sandbox::new();
    let built_in_theme = Theme::load_theme(&sandbox.get_data_directory(), "light").unwrap();
    sandbox.write_file("home/themes/light.toml", "[roles]\nbad = 'blue on red bold'");
    let bad = ratatui::style::Style::new().blue().on_red().bold();
    assert_eq!(Theme::load_theme(&sandbox.get_data_directory(), "light").unwrap(), Theme { bad, ..built_in_theme });
    sandbox.write_file("home/themes/light.toml", "[roles]\ngod = 'red'");
    assert!(
        Theme::load_theme(&sandbox.get_data_directory(), "light")
            .unwrap_err()
            .format_line()
            .ends_with("did you mean `good`?")
    );
}

#[test]
fn renders_each_state_exactly_once() {
    for case in read_json_lines("cases.jsonl").iter().filter(|case| {
        case["workflow"]["program"].is_object()
            && case["workflow"]["subflows"].as_object().is_none_or(|subflows| subflows.is_empty())
    }) {
        let sandbox = Sandbox::new();
        sandbox.write_file("workflow.json", case["workflow"].to_string());
        let screen = ScreenHarness::from_debugger(
            sandbox.try_open_target("workflow.json", &[]).unwrap(),
            sandbox,
            (100, 120),
            false,
        )
        .send_keys("z");
        let state_count =
            screen.lines().skip(2).take(114).filter(|line| line.contains(['○', '◇', '◈', '□', '↻', '▣'])).count();
        assert_eq!(
            state_count,
            case["workflow"]["program"]["states"].as_object().unwrap().len(),
            "{}\n{screen}",
            case["name"]
        );
    }
}

#[test]
fn renders_only_printable_text_for_random_keys_and_sizes() {
    let mut random = fastrand::Rng::with_seed(6);
    let keys: Vec<_> = "sssnoccC←←↑↓↓\t\x1b\x1b\n fFbwrKz12345678a?^:/=NTxudDRpGLPYAWt[]mjky".chars().collect();
    for name in ["intake", "refunds", "recovery", "hazards"] {
        let sandbox = Sandbox::from_sample(name);
        let long_text = format!("\"診療\\e[2J👩‍⚕️ {}\"", "x".repeat(10_000));
        sandbox.edit_file("app.yaml", "text: [", &format!("text: [{long_text}, "));
        sandbox.write_file(
            "program.yaml",
            sandbox
                .read_file("program.yaml")
                .replace("Recheck blood pressure", &long_text)
                .replace("open_form", "開く👩‍⚕️"),
        );
        let mut harness = ScreenHarness::new(sandbox, (1, 1));
        for _ in 0..250 {
            harness.size = if random.bool() {
                (random.u16(..14), random.u16(..9))
            } else {
                let max_size = if random.u8(..16) == 0 { (400, 200) } else { (190, 56) };
                (random.u16(14..=max_size.0), random.u16(4..=max_size.1))
            };
            let screen = harness.send_keys(&keys[random.usize(..keys.len())].to_string());
            assert!(!screen.contains(|c: char| c.is_control() && c != '\n'), "{screen}");
        }
    }
}

#[test]
fn pastes_into_open_palette() {
    let mut harness = ScreenHarness::new(Sandbox::from_sample("intake"), (100, 30));
    harness.send_keys("^");
    harness.handle_event(Event::Paste("continue".to_owned()));
    assert!(harness.render_screen().contains("> continue"));
    assert!(harness.send_keys("\n").contains("HALTED"));
}

#[test]
fn resets_completion_cycle_on_paste() {
    let mut harness = ScreenHarness::new(Sandbox::from_sample("intake"), (100, 30));
    harness.send_keys(":re\t");
    harness.handle_event(Event::Paste(" pasted".to_owned()));
    assert!(harness.send_keys("\t").contains(":reverse  pasted"));
}
