//! Renders a program's graph as Mermaid or DOT, highlighting the states and edges that runs have visited.

use std::fmt::Write;

use super::Coverage;
use crate::base::Name;
use crate::base::text::to_printable;
use crate::program::{Graph, Program, State, StateKind, TerminalOutcome};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ChartFormat {
    Mermaid,
    Dot,
}

struct ChartWriter<'a> {
    program: &'a Program,
    coverage: &'a Coverage,
    halted_states: &'a [Name],
    format: ChartFormat,
    text: String,
    /// The number of links written so far. Mermaid's `linkStyle` refers to links by index.
    link_count: usize,
    taken_links: Vec<String>,
}

const VISITED_COLOURS: [&str; 2] = ["#d7f0dc", "#1a7f37"];
const HALTED_COLOURS: [&str; 2] = ["#ffd9d9", "#cf222e"];

/// `halted_states` has the ids of the states at which runs halted.
pub fn render_chart(program: &Program, coverage: &Coverage, halted_states: &[Name], format: ChartFormat) -> String {
    let mut writer = ChartWriter {
        program,
        coverage,
        halted_states,
        format,
        text: String::new(),
        link_count: 0,
        taken_links: Vec::new(),
    };
    writer.write_line(if format == ChartFormat::Dot {
        "digraph {\n  node [fontname=sans, style=filled, fillcolor=white]\n  edge [fontname=sans]"
    } else {
        "flowchart TD"
    });
    writer.write_nodes(&program.main);
    for (index, (name, graph)) in program.subflows.iter().enumerate() {
        let (opening, closing) = match format {
            ChartFormat::Dot => (format!("  subgraph cluster{index} {{\n  label={}", writer.quote_label(name)), "  }"),
            ChartFormat::Mermaid => (format!("  subgraph g{index}[{}]", writer.quote_label(name)), "  end"),
        };
        writer.write_line(opening);
        writer.write_nodes(graph);
        writer.write_line(closing);
    }
    program.states.values().for_each(|state| writer.write_edges(state));
    match format {
        ChartFormat::Dot => writer.write_line("}"),
        ChartFormat::Mermaid if writer.taken_links.is_empty() => {}
        ChartFormat::Mermaid => writer.write_line(format!(
            "  linkStyle {} stroke:{},stroke-width:3px",
            writer.taken_links.join(","),
            VISITED_COLOURS[1]
        )),
    }
    writer.text
}

impl ChartWriter<'_> {
    fn write_line(&mut self, content: impl std::fmt::Display) {
        // Writing to a `String` cannot fail.
        let _ = writeln!(self.text, "{content}");
    }

    /// Quotes `text`, and escapes the characters that are special in the output format.
    fn quote_label(&self, text: &str) -> String {
        let escape = |c: char| match (self.format, c) {
            (ChartFormat::Dot, '"' | '\\') => format!("\\{c}"),
            (ChartFormat::Dot, '&') => "&amp;".to_owned(),
            (ChartFormat::Mermaid, _) if c.is_ascii_punctuation() && !"_-.,'=!?()/".contains(c) => {
                format!("#{};", c as u32)
            }
            _ => c.to_string(),
        };
        format!("\"{}\"", to_printable(text).chars().map(escape).collect::<String>())
    }

    fn write_nodes(&mut self, graph: &Graph) {
        for index in graph.states.clone() {
            let state = &self.program.states[index];
            let (shape, [opening, closing], remark) = match &state.kind {
                StateKind::Action(step) => {
                    ("box", ["[", "]"], if step.is_write() { " (write)".to_owned() } else { String::new() })
                }
                StateKind::Branch => ("diamond", ["{", "}"], String::new()),
                StateKind::Decision(_) => ("hexagon", ["{{", "}}"], String::new()),
                StateKind::Loop(spec) => ("box3d", ["[[", "]]"], format!(" (each of {})", spec.relation)),
                StateKind::Call(_) => ("box3d", ["[[", "]]"], String::new()),
                StateKind::Terminal { outcome: TerminalOutcome::Success, .. } => ("oval", ["([", "])"], String::new()),
                StateKind::Terminal { outcome, .. } => ("oval", ["([", "])"], format!(" ({})", outcome.get_keyword())),
            };
            let visit_count = self.coverage.visit_counts[index];
            let label = self.quote_label(&format!(
                "{}{remark}{}",
                state.id,
                if visit_count > 1 { format!(" ×{visit_count}") } else { String::new() }
            ));
            let colours = if self.halted_states.contains(&state.id) {
                Some(HALTED_COLOURS)
            } else {
                (visit_count > 0).then_some(VISITED_COLOURS)
            };
            self.write_line(match self.format {
                ChartFormat::Dot => format!(
                    "  s{index} [label={label}, shape={shape}{}]",
                    colours
                        .map(|[fill, stroke]| format!(", fillcolor=\"{fill}\", color=\"{stroke}\""))
                        .unwrap_or_default()
                ),
                ChartFormat::Mermaid => format!(
                    "  s{index}{opening}{label}{closing}{}",
                    colours
                        .map(|[fill, stroke]| format!("\n  style s{index} fill:{fill},stroke:{stroke},color:#000"))
                        .unwrap_or_default()
                ),
            });
        }
    }

    fn write_edges(&mut self, state: &State) {
        let was_taken = |to: &Name| self.coverage.taken_edges.contains(&(state.id.clone(), to.clone()));
        let was_visited =
            |id: &Name| self.program.states.get_index_of(id).is_some_and(|index| self.coverage.visit_counts[index] > 0);
        let edges = state.edges.iter().map(|edge| {
            let text = if edge.label.is_empty() {
                edge.guard.as_ref().map(ToString::to_string).unwrap_or_default()
            } else {
                edge.label.to_string()
            };
            (&edge.target, text, false, was_taken(&edge.target))
        });
        let handler = state.handler.iter().map(|handler| (handler, "on failure".to_owned(), true, was_taken(handler)));
        let body = self
            .program
            .find_body_graph(state)
            .and_then(|body| body.entry.as_ref())
            .map(|entry| (entry, String::new(), true, was_visited(&state.id) && was_visited(entry)));
        for (target, text, is_dashed, is_taken) in edges.chain(handler).chain(body).collect::<Vec<_>>() {
            let [from, to] = [&state.id, target].map(|id| self.program.states.get_index_of(id).unwrap_or(0));
            let label = self.quote_label(&text);
            self.write_line(match self.format {
                ChartFormat::Dot => {
                    let highlight = if is_taken {
                        format!(", color=\"{}\", penwidth=2", VISITED_COLOURS[1])
                    } else {
                        String::new()
                    };
                    format!(
                        "  s{from} -> s{to} [label={label}{}{highlight}]",
                        if is_dashed { ", style=dashed" } else { "" }
                    )
                }
                ChartFormat::Mermaid => format!(
                    "  s{from} {}{} s{to}",
                    if is_dashed { "-.->" } else { "-->" },
                    if text.is_empty() { String::new() } else { format!("|{label}|") }
                ),
            });
            self.taken_links.extend(is_taken.then(|| self.link_count.to_string()));
            self.link_count += 1;
        }
    }
}
