//! Parameters and verdicts as trees of variables, and the references by which a client expands them.

use serde_json::{Value, json};

use crate::analysis::{Clause, Section};
use crate::base::text::{quote_json, to_printable};
use crate::debugger::{CheckTiming, StateChecks, VariableContent, VariableValue};
use crate::engine::{Secrets, Truth};

#[derive(Clone, Default)]
pub struct VariableNode {
    name: String,
    pub value: String,
    /// Where a parameter's value came from.
    origin: Option<String>,
    pub children: Vec<VariableNode>,
}

/// The lists of variables that the client has been given references to since the last stop.
#[derive(Default)]
pub struct VariableTree {
    lists: Vec<Vec<VariableNode>>,
    /// The references of the top frame's parameters.
    settable_references: Vec<usize>,
}

/// Frame ids start at 1, since some clients take 0 for no frame.
pub fn to_frame_index(frame_id: u64) -> usize {
    frame_id.saturating_sub(1) as usize
}

fn build_note_nodes<'n>(notes: impl Iterator<Item = &'n String>) -> impl Iterator<Item = VariableNode> {
    notes.zip(1..).map(|(note, number)| VariableNode::new(format!("note {number}"), note))
}

impl VariableNode {
    pub fn new(name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        let [name, value] = [name.as_ref(), value.as_ref()].map(|text| to_printable(text).into_owned());
        Self { name, value, ..Self::default() }
    }

    pub fn from_parameter(parameter: &VariableValue) -> Self {
        match &parameter.content {
            VariableContent::Text { value, origin } => {
                Self { origin: Some(origin.clone()), ..Self::new(&parameter.name, quote_json(value)) }
            }
            VariableContent::Secret => Self::new(&parameter.name, Secrets::MASK),
            VariableContent::Unset => Self::new(&parameter.name, "not set"),
        }
    }

    /// The value starts with `true`, `false`, `unknown` or `not reached`.
    pub fn from_clause(clause: &Clause) -> Self {
        let truth = match clause.truth {
            Some(Truth::True) => "true",
            Some(Truth::False) => "false",
            Some(Truth::Unknown) => "unknown",
            None => "not reached",
        };
        let details =
            [clause.decides.then_some("decides"), Some(&*clause.remark).filter(|remark| ![truth, ""].contains(remark))];
        let value = details.into_iter().flatten().fold(truth.to_owned(), |value, detail| format!("{value}, {detail}"));
        let children = clause.operands.iter().map(Self::from_clause).chain(build_note_nodes(clause.notes.iter()));
        Self { children: children.collect(), ..Self::new(&clause.clause, value) }
    }

    fn from_section(section: &Section) -> Self {
        let mut children: Vec<_> = section.clauses.iter().map(Self::from_clause).collect();
        let summary =
            children.iter().map(|child| format!("{}: {}", child.name, child.value)).collect::<Vec<_>>().join("; ");
        let edited = section.edited.iter().map(Self::from_clause);
        children.extend(edited.map(|node| Self { name: format!("as edited: {}", node.name), ..node }));
        children.extend(build_note_nodes(section.caveat.iter()));
        Self { children, ..Self::new(&section.title, summary) }
    }

    /// Returns a variable for each section of `checks`.
    pub fn from_checks(checks: &StateChecks) -> impl Iterator<Item = Self> {
        let timing = match checks.timing {
            CheckTiming::Preview => " (preview)",
            CheckTiming::Recorded => " (recorded next)",
            CheckTiming::Latest => "",
        };
        let nodes = checks.sections.iter().map(Self::from_section);
        nodes.map(move |node| Self { name: format!("{}{timing}: {}", to_printable(&checks.state), node.name), ..node })
    }
}

impl VariableTree {
    /// Returns the reference of `variables`, even if there are none.
    pub fn add_scope(&mut self, variables: Vec<VariableNode>, is_settable: bool) -> usize {
        self.lists.push(variables);
        self.settable_references.extend(is_settable.then_some(self.lists.len()));
        self.lists.len()
    }

    /// Returns the reference of `children`, which is 0 if there are none.
    pub fn add_children(&mut self, children: Vec<VariableNode>) -> usize {
        if children.is_empty() { 0 } else { self.add_scope(children, false) }
    }

    pub fn is_settable(&self, reference: u32) -> bool {
        self.settable_references.contains(&(reference as usize))
    }

    /// Returns `None` if `reference` is from before the last stop.
    pub fn expand_reference(&mut self, reference: u32) -> Option<Vec<Value>> {
        let nodes = self.lists.get((reference as usize).checked_sub(1)?)?.clone();
        let build_variable = |VariableNode { name, value, origin, children }| {
            let mut variable = json!({"name": name, "value": value, "variablesReference": self.add_children(children)});
            if let Some(origin) = origin {
                variable["type"] = json!(origin);
            }
            variable
        };
        Some(nodes.into_iter().map(build_variable).collect())
    }
}
