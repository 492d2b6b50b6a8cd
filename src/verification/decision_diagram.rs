//! Guards as Boolean functions of their clauses, in a shared binary decision diagram. Equivalent conditions have
//! the same id, so satisfiability and implication are cheap to test.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexSet;

use crate::base::Name;
use crate::base::text::quote_text;
use crate::program::Predicate;

/// If either limit is exceeded, `is_limit_exceeded` is set and conditions can no longer be compared.
const MAX_NODES: usize = 2_000_000;
const MAX_DEPTH: usize = 4000;
/// The maximum number of a counterexample's atoms that are tested as its causes.
const MAX_CAUSE_CANDIDATES: usize = 16;
/// A counterexample names at most this many new atoms, and this many causes.
const MAX_DESCRIBED_ATOMS: usize = 3;
/// Describing a counterexample takes time for each of its atoms. After this many in total, no more are described.
const MAX_EXAMINED_ATOMS: usize = 20_000;

/// A case in which a new condition is true and an old one is false.
pub enum Counterexample {
    /// Empty if the old condition is never true.
    Causes(Vec<String>),
    Undescribed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Condition(u32);

/// A Boolean variable. The `usize` of `Text` and `Anchor` is the id of the screen that the clause is evaluated on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Atom {
    Text(String, usize),
    Anchor(Name, Name, usize),
    Equals(Name, Name),
    /// The state with this id fails. The `usize` distinguishes an old state from a new state with the same id.
    Fails(Name, usize),
    Approved(Name),
}

#[derive(Default)]
pub struct DecisionDiagram {
    atoms: IndexSet<Atom>,
    /// An atom's index, and the successors if it is false and if it is true. Higher indices are nearer the root.
    nodes: IndexSet<(usize, Condition, Condition)>,
    if_then_else_cache: HashMap<[Condition; 3], Condition>,
    /// For each parameter, the condition that it has none of the values encountered so far. `value_conditions` has
    /// the condition for each of those values, by atom index.
    other_value_conditions: HashMap<Name, Condition>,
    value_conditions: HashMap<usize, Condition>,
    /// The first spelling of each normalized text.
    spellings: HashMap<String, Name>,
    examined_atom_count: usize,
    pub is_limit_exceeded: bool,
}

impl Condition {
    pub const NEVER: Self = Self(0);
    pub const ALWAYS: Self = Self(1);
}

impl DecisionDiagram {
    fn get_node(&self, condition: Condition) -> Option<(usize, Condition, Condition)> {
        self.nodes.get_index((condition.0 as usize).checked_sub(2)?).copied()
    }

    fn intern_node(&mut self, atom: usize, low: Condition, high: Condition) -> Condition {
        if low == high { low } else { Condition(self.nodes.insert_full((atom, low, high)).0 as u32 + 2) }
    }

    /// Returns the condition that equals `then` if `test` is true, and `otherwise` if it is false.
    fn build_if_then_else(&mut self, operands @ [test, then, otherwise]: [Condition; 3], depth: usize) -> Condition {
        self.is_limit_exceeded |= depth > MAX_DEPTH || self.if_then_else_cache.len() > MAX_NODES;
        match test {
            Condition::NEVER => return otherwise,
            _ if test == Condition::ALWAYS || then == otherwise || self.is_limit_exceeded => return then,
            _ if (then, otherwise) == (Condition::ALWAYS, Condition::NEVER)
                || (then, otherwise) == (test, Condition::NEVER) =>
            {
                return test;
            }
            _ if let Some(cached) = self.if_then_else_cache.get(&operands) => return *cached,
            _ => {}
        }
        let nodes = operands.map(|condition| self.get_node(condition));
        let top_atom = nodes.iter().flatten().map(|(atom, ..)| *atom).max().unwrap_or(0);
        let get_cofactors = |is_high: bool| {
            std::array::from_fn(|index| {
                nodes[index]
                    .filter(|(atom, ..)| *atom == top_atom)
                    .map_or(operands[index], |(_, low, high)| if is_high { high } else { low })
            })
        };
        let low = self.build_if_then_else(get_cofactors(false), depth + 1);
        let high = self.build_if_then_else(get_cofactors(true), depth + 1);
        let result = self.intern_node(top_atom, low, high);
        self.if_then_else_cache.insert(operands, result);
        result
    }

    pub fn build_and(&mut self, a: Condition, b: Condition) -> Condition {
        self.build_if_then_else([a, b, Condition::NEVER], 0)
    }

    pub fn build_or(&mut self, a: Condition, b: Condition) -> Condition {
        if a == b { a } else { self.build_if_then_else([a, Condition::ALWAYS, b], 0) }
    }

    /// Returns the condition that `a` is true and `b` is false.
    pub fn build_and_not(&mut self, a: Condition, b: Condition) -> Condition {
        if a == b { Condition::NEVER } else { self.build_if_then_else([b, Condition::NEVER, a], 0) }
    }

    pub fn build_atom(&mut self, variable: Atom) -> Condition {
        let index = self.atoms.insert_full(variable).0;
        self.intern_node(index, Condition::NEVER, Condition::ALWAYS)
    }

    /// Returns the condition that `param` equals `value`. The values of one parameter are mutually exclusive.
    fn build_equals(&mut self, param: &Name, value: &Name) -> Condition {
        let atom = Atom::Equals(param.clone(), value.clone());
        if let Some(cached) = self.atoms.get_index_of(&atom).and_then(|index| self.value_conditions.get(&index)) {
            return *cached;
        }
        let atom_condition = self.build_atom(atom);
        let other_value = self.other_value_conditions.get(param).copied().unwrap_or(Condition::ALWAYS);
        let condition = self.build_and(atom_condition, other_value);
        let rest = self.build_and_not(other_value, atom_condition);
        self.other_value_conditions.insert(param.clone(), rest);
        self.value_conditions.insert(self.atoms.len() - 1, condition);
        condition
    }

    pub fn build_condition(&mut self, predicate: &Predicate, screen_id: usize) -> Condition {
        match predicate {
            Predicate::Text(text) if text.trim().is_empty() => Condition::NEVER,
            Predicate::Text(text) => {
                let normalized = text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
                self.spellings.entry(normalized.clone()).or_insert_with(|| text.clone());
                self.build_atom(Atom::Text(normalized, screen_id))
            }
            Predicate::TextAbsent(text) => {
                self.build_condition(&Predicate::Not(Some(Box::new(Predicate::Text(text.clone())))), screen_id)
            }
            Predicate::Equals { param: Some(param), value: Some(value) } => self.build_equals(param, value),
            Predicate::Resolves(Some(anchor)) => {
                self.build_atom(Atom::Anchor(anchor.get_label(), anchor.compute_digest(), screen_id))
            }
            Predicate::Not(Some(operand)) => {
                let operand = self.build_condition(operand, screen_id);
                self.build_and_not(Condition::ALWAYS, operand)
            }
            Predicate::And(operands) | Predicate::Or(operands) => {
                let is_and = matches!(predicate, Predicate::And(_));
                operands.iter().fold(
                    if is_and { Condition::ALWAYS } else { Condition::NEVER },
                    |accumulated, operand| {
                        let operand = self.build_condition(operand, screen_id);
                        if is_and { self.build_and(operand, accumulated) } else { self.build_or(operand, accumulated) }
                    },
                )
            }
            Predicate::Equals { .. } | Predicate::Resolves(None) | Predicate::Not(None) => Condition::NEVER,
        }
    }

    /// Returns a value for each atom on a path on which `difference` is true. Where the path has a choice, it takes
    /// the branch that does not make `old` false.
    fn find_assignment(&self, mut difference: Condition, mut old: Condition) -> BTreeMap<usize, bool> {
        let mut assignment = BTreeMap::new();
        while let Some(atom) = [difference, old].iter().filter_map(|condition| Some(self.get_node(*condition)?.0)).max()
        {
            let [difference_branches, old_branches] = [difference, old].map(|condition| {
                let node = self.get_node(condition).filter(|(other, ..)| *other == atom);
                node.map_or([condition; 2], |(_, low, high)| [low, high])
            });
            let is_true = difference_branches[0] == Condition::NEVER
                || difference_branches[1] != Condition::NEVER
                    && old_branches[0] == Condition::NEVER
                    && old != Condition::NEVER;
            (difference, old) = (difference_branches[usize::from(is_true)], old_branches[usize::from(is_true)]);
            assignment.insert(atom, is_true);
        }
        assignment
    }

    /// Returns the indices of the atoms that `condition` depends on.
    fn find_support(&self, condition: Condition) -> HashSet<usize> {
        let mut visited = HashSet::from([condition]);
        let mut pending = vec![condition];
        let mut atoms = HashSet::new();
        while let Some(condition) = pending.pop() {
            let Some((atom, low, high)) = self.get_node(condition) else { continue };
            atoms.insert(atom);
            pending.extend([low, high].into_iter().filter(|branch| visited.insert(*branch)));
        }
        atoms
    }

    /// Finds an assignment for which `new` is true and `old` is false. Describes the clauses in it that only `new`
    /// tests, and those that make `old` false. Returns `None` if `new` implies `old`.
    pub fn find_counterexample(&mut self, new: Condition, old: Condition) -> Option<Counterexample> {
        let difference = Some(self.build_and_not(new, old)).filter(|condition| *condition != Condition::NEVER)?;
        if old == Condition::NEVER {
            return Some(Counterexample::Causes(Vec::new()));
        }
        if self.examined_atom_count > MAX_EXAMINED_ATOMS {
            return Some(Counterexample::Undescribed);
        }
        let assignment = self.find_assignment(difference, old);
        self.examined_atom_count += assignment.len();
        let is_cause = |flipped: usize| {
            let next_node = |condition: &Condition| {
                let (atom, low, high) = self.get_node(*condition)?;
                Some(
                    if assignment.get(&atom).map_or(low == Condition::NEVER, |is_true| *is_true != (atom == flipped)) {
                        high
                    } else {
                        low
                    },
                )
            };
            std::iter::successors(Some(old), next_node).last() == Some(Condition::ALWAYS)
        };
        let old_atoms = self.find_support(old);
        let (shared_atoms, new_atoms): (Vec<usize>, Vec<usize>) =
            assignment.keys().partition(|atom| old_atoms.contains(atom));
        let causes = shared_atoms.into_iter().take(MAX_CAUSE_CANDIDATES).filter(|atom| is_cause(*atom));
        // A parameter's value is that of its first true atom, which is more concrete than the values that it lacks.
        let find_value_atom = |atom: usize| {
            let Atom::Equals(param, _) = &self.atoms[atom] else { return atom };
            let is_value = |other: &usize| {
                assignment[other] && matches!(&self.atoms[*other], Atom::Equals(other_param, _) if other_param == param)
            };
            assignment.keys().copied().find(is_value).unwrap_or(atom)
        };
        let new_atoms = new_atoms.into_iter().rev().take(MAX_DESCRIBED_ATOMS);
        let atoms: IndexSet<_> = new_atoms.chain(causes.take(MAX_DESCRIBED_ATOMS)).map(find_value_atom).collect();
        Some(Counterexample::Causes(self.describe_literals(atoms.into_iter().map(|atom| (atom, assignment[&atom])))))
    }

    /// Describes each of `literals`, with the values that one parameter lacks joined in one description.
    fn describe_literals(&self, literals: impl Iterator<Item = (usize, bool)>) -> Vec<String> {
        let mut descriptions: Vec<String> = Vec::new();
        let mut index_by_param = HashMap::new();
        for (atom, is_true) in literals {
            let next_index = descriptions.len();
            if let Atom::Equals(param, value) = &self.atoms[atom]
                && let Some(description) = descriptions.get_mut(*index_by_param.entry(param).or_insert(next_index))
            {
                *description += &format!(" or {}", quote_text(value));
            } else {
                descriptions.push(self.describe_literal(atom, is_true));
            }
        }
        descriptions
    }

    fn describe_literal(&self, atom: usize, is_true: bool) -> String {
        let negation = if is_true { "" } else { " not" };
        match &self.atoms[atom] {
            Atom::Text(text, _) => format!("{} is{negation} on screen", quote_text(&self.spellings[text])),
            Atom::Anchor(label, ..) => format!("the target {} is{negation} there", quote_text(label)),
            Atom::Equals(param, value) => format!("{param} is{negation} {}", quote_text(value)),
            Atom::Fails(id, _) => format!("{id} has{negation} failed"),
            Atom::Approved(output) => {
                format!("{} has decided {output}", if is_true { "a person" } else { "no person" })
            }
        }
    }
}
