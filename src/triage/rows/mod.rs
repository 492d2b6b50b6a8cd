//! Lists each row of work as done, not done or unknown, and writes those that are certainly not done as a worklist.

mod attempts;
mod export;
mod job;
mod list;
mod reason;
mod records;
mod sent_writes;

pub use export::{format_exports, write_remaining_rows};
pub use job::ListedRow;
pub use list::{RowInputs, RowList};
pub use reason::RowStatus;
