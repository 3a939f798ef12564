//! A lean signing HTTP client. `Client` sends single requests; `Store` is S3 and the admin API over any `Transport`.

mod connection;
mod endpoint;
mod listing;
mod patience;
mod payload;
mod pool;
mod signer;
mod store;
mod xml;

pub use connection::{Client, ClientError, Connection, expect_success};
pub use endpoint::{Dialer, Endpoint};
pub use listing::{Entry, Listing, Marker, Page};
pub use payload::{Flow, Payload, flow};
pub use signer::{Key, Signature, Signer, UNSIGNED_PAYLOAD, encode, encode_path, sha256_hex};
pub use store::{BUCKET_ID_HEADER, CALL_PARAMETER, Call, Store, Transport, completion, query};
pub use xml::{element, escape};
