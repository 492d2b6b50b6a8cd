//! The steps that a user has marked as safe to send again, such as a sign-in. The marks are stored for each
//! program file and by each step's fingerprint, so that a mark does not cover an edited step.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Write;
use crate::base::files::{create_private_directory, write_file_atomically};
use crate::base::{Error, ErrorKind, Name, Result, strip_encrypted_suffix};
use crate::program::Step;

pub struct RepeatableSteps {
    file: PathBuf,
    marks: HashSet<Name>,
    is_program_encrypted: bool,
}

impl RepeatableSteps {
    /// A fingerprint may quote typed text, so the mark of an encrypted program is a hash.
    fn format_mark(&self, step_id: &str, fingerprint: &str) -> Name {
        let mark = format!("{step_id} {fingerprint}");
        if self.is_program_encrypted { hex::encode(Sha256::digest(mark)) } else { mark }.into()
    }

    /// An unreadable file counts as empty, so the user is only prompted for consent again.
    pub fn load_marks(data_directory: &Path, program_file: &Path) -> Self {
        let is_program_encrypted = strip_encrypted_suffix(program_file).is_some();
        let program_file = program_file.canonicalize().unwrap_or(program_file.to_owned());
        let hash = Sha256::digest(program_file.as_os_str().as_encoded_bytes());
        let file = data_directory.join("repeatable").join(format!("{}.json", hex::encode(&hash[..16])));
        let marks = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { file, marks: marks.unwrap_or_default(), is_program_encrypted }
    }

    pub fn covers_write(&self, write: &Write) -> bool {
        write.is_only_possible() && self.marks.contains(&self.format_mark(&write.step, &write.fingerprint))
    }

    /// Sets or removes the mark of `step`, and returns whether it is set now. `writes` are those of the run.
    pub fn toggle_mark(&mut self, step: &Step, writes: &[Write]) -> Result<bool> {
        let fingerprint = step.compute_fingerprint();
        let has_written = writes
            .iter()
            .any(|write| write.fingerprint == fingerprint && write.step == step.id && !write.is_only_possible());
        if step.is_write() || has_written {
            let reason = if step.is_write() {
                "the program declares it as a write"
            } else {
                "it was seen to change the records"
            };
            return Err(Error::new(ErrorKind::Refused, format!("{} cannot be marked repeatable: {reason}", step.id))
                .with_hint("each repeat of a write needs consent"));
        }
        let mark = self.format_mark(&step.id, &fingerprint);
        let is_marked = !self.marks.remove(&mark) && self.marks.insert(mark);
        let json =
            serde_json::to_vec(&self.marks).map_err(|cause| Error::from_file_error("write", &self.file, cause))?;
        create_private_directory(self.file.parent().unwrap_or(&self.file))?;
        write_file_atomically(&self.file, &json)?;
        Ok(is_marked)
    }
}
