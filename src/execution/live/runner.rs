//! The execution state of one fork on a live app.

use url::Url;

use crate::base::{ForkId, RecordsVersion};

use crate::drivers::DriverOptions;
use crate::engine::{AuxiliaryStep, Records, Truth};
use crate::ledger::{RecordChange, RecordEvidence, Write, WriteId, WriteMatch};

use crate::run::{Deployment, Run};
use crate::services::StoreReader;

use super::approval_gate::ApprovalGate;
use super::session::SessionOptions;
use super::write_guard::{SentMatch, WriteGuard};
use crate::run::ForkState;

/// Runs one fork on a live app, and holds its execution state since the fork was last resumed.
pub struct LiveRunner {
    pub(super) deployment: Deployment,
    pub(super) driver_options: DriverOptions,
    pub(super) store: Option<StoreReader>,
    pub(super) session_options: SessionOptions,
    pub(super) fork_state: ForkState,
    pub(super) records: Records,
    pub(super) guard: WriteGuard,
    pub(super) approval_gate: ApprovalGate,
    /// True if the app's screen may differ from the checkpoint at the fork's head.
    pub(super) is_out_of_sync: bool,
    /// True if the app is out of sync only because a write was skipped as already sent.
    pub(super) has_just_skipped_write: bool,
    /// A write that the user has just marked done, and the weakest match with it that the next step may be skipped for.
    pub(super) skip_limit: Option<(WriteId, WriteMatch)>,
    /// True if the user has consented to repeating the running step, or if it is an auxiliary step.
    pub(super) is_repeat_allowed: bool,
    /// The error from the last attempt to read the records, if it failed.
    pub(super) read_error: Option<String>,
    /// The page that the last read of the records did not follow.
    pub(super) unread_page: Option<crate::engine::UnreadPage>,
    /// This field and the next two describe the moment that is running.
    pub(super) fork_and_moment_id: (ForkId, u32),
    pub(super) open_intent: Option<OpenIntent>,
    pub(super) auxiliary_step: Option<AuxiliaryStep>,
    /// The request of the `web_form` binding that was last prepared, until it is posted.
    pub(super) prepared_form: Option<crate::services::PreparedForm>,
}

/// The intent of the moment that is running.
pub(super) struct OpenIntent {
    pub(super) write_number: u32,
    /// The version of the fork's records just before the input, if they could be read.
    pub(super) baseline: Option<RecordsVersion>,
    /// The sent write that the user consented to repeat.
    pub(super) waived: Option<SentMatch>,
    /// False if the driver has withheld every input, and `None` if it has been given none.
    pub(super) may_have_arrived: Option<bool>,
}

impl LiveRunner {
    /// Returns the evidence of `write` with its secrets revealed, for evaluating effects.
    pub(super) fn reveal_evidence(&self, write: &Write) -> RecordEvidence {
        write.evidence.map_text(|text| self.session_options.secrets.reveal_if_bound(text))
    }

    pub(super) fn conceal_evidence(&self, evidence: &RecordEvidence) -> RecordEvidence {
        evidence.map_text(|text| self.session_options.secrets.conceal_text(text))
    }

    /// Returns the evidence of `write` with `changes` added, ready to store.
    pub(super) fn build_evidence(
        &self,
        write: &Write,
        changes: Vec<RecordChange>,
        verdict: Option<Truth>,
    ) -> RecordEvidence {
        let mut evidence = self.reveal_evidence(write);
        evidence.set_changes(changes, verdict);
        self.conceal_evidence(&evidence)
    }

    pub(super) fn get_start_url(&self) -> Option<&Url> {
        self.deployment.options.url.as_ref().or(self.deployment.options.page_url.as_ref())
    }
}

pub(super) fn build_driver_options(deployment: &Deployment, run: &Run) -> DriverOptions {
    let options = &deployment.options;
    DriverOptions {
        url: options.url.clone(),
        is_headed: options.headed,
        endpoint: options.endpoint.clone(),
        page_url: options.page_url.clone(),
        desktop: deployment.desktop.clone(),
        pin_directory: run.get_data_directory().resolve_path("rdp-certificates"),
    }
}
