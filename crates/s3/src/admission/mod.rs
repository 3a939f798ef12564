//! Who is calling, and whether they may go on.
//!
//! The `gate` asks `access::decide` about every operation in `routes` before its body is read. Where the answer depends
//! on an object or a body, the operation asks again, through its `Pass`.

mod gate;
mod host;
mod pass;
mod peer;
mod routes;
mod settings;
pub mod version2;
mod visit;

pub use gate::Gate;
pub use host::Domains;
pub use pass::{Ask, Pass};
pub use peer::Peer;
pub use routes::{Body, Route, operation_names};
pub use settings::Settings;
pub use visit::Visit;
