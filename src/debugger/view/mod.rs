//! What the interface shows for one cursor position.

mod blocks;
mod build;
pub(super) mod data;
mod guards_pane;
mod network_pane;
mod problems_pane;
mod records;
mod state_pane;
mod timeline;
mod value_history;
mod visited_path;

pub use self::data::View;
pub use self::timeline::{OverviewBucket, Timeline, TimelineRow};
pub use self::visited_path::VisitedPath;
