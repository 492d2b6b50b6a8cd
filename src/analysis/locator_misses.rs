//! Finds that a desktop run silently went on by pixels, where its locators gave no answer.

use crate::base::Result;
use crate::base::text::format_count;
use crate::engine::{Fact, Rung};
use crate::openadapt::ReportedDesktop;
use crate::run::Run;

/// How many of a run's targets had a locator, and were found only by their pixels.
#[derive(Debug, Clone, Copy)]
pub(super) struct LocatorMisses {
    service_name: &'static str,
    missed_count: usize,
    target_count: usize,
}

impl LocatorMisses {
    /// Returns `None` unless a locator missed in an OpenAdapt run on a desktop that has an element tree.
    pub fn from_run(run: &Run, last_moment_id: u32) -> Result<Option<Self>> {
        let service_name = match run.get_origin().desktop.filter(|_| run.get_fork().imported) {
            Some(ReportedDesktop::Windows) => "UI Automation",
            Some(ReportedDesktop::Linux) => "AT-SPI",
            Some(ReportedDesktop::Mac) => "the accessibility tree",
            Some(ReportedDesktop::Remote) | None => return Ok(None),
        };
        let mut misses = Self { service_name, missed_count: 0, target_count: 0 };
        for moment_id in 1..=last_moment_id {
            let entry = run.load_entry(moment_id)?;
            let setup = run.load_setup(entry.setup_id)?;
            let anchor = setup.program.find_step(&entry.moment.state).and_then(|step| step.anchor.as_ref());
            for fact in entry.moment.facts.iter().filter(|_| anchor.is_some_and(|anchor| anchor.locator.is_some())) {
                if let Fact::Resolved { rung, .. } = fact {
                    misses.target_count += 1;
                    misses.missed_count += usize::from(*rung != Rung::Structural);
                }
            }
        }
        Ok(Some(misses).filter(|misses| misses.missed_count > 0))
    }

    pub fn find_code(self) -> Option<&'static str> {
        (self.missed_count == self.target_count).then_some("locators_unanswered")
    }

    pub fn format_clause(self) -> String {
        let Self { service_name, missed_count, target_count } = self;
        let targets = format_count(target_count, "target");
        match self.find_code() {
            Some(_) => format!(
                "it fell back to pixels for its {targets}, so {service_name} was unavailable, or the window has another title"
            ),
            None => {
                format!("it fell back to pixels for {missed_count} of {targets}, which {service_name} did not find")
            }
        }
    }
}
