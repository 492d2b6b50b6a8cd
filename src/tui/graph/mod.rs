//! The Graph pane. States are listed vertically, one per row, and edges are drawn beside them in lanes, as in a
//! commit graph. This layout stays readable, and cheap to draw, at any state count.

mod lane_layout;
mod layout;
mod order;
mod pane;
mod renderer;

pub use layout::GraphSize;
pub use pane::GraphPane;
