//! Layouts, quorum arithmetic, set formation and the codec. No I/O.

mod codec;
mod layout;
mod margin;
mod plan;
mod sets;

pub use codec::{Codec, Decoder};
pub use layout::{Code, Layout, LayoutError, Protection};
pub use margin::Margin;
pub use plan::{Choice, Hardware, Plan, PlanError};
pub use sets::{MAX_SET_SIZE, PoolShape, ShapeError};
