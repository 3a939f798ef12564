//! A lean signing HTTP client, for the commands, webhooks, the benchmark and the tests.

mod connection;
mod endpoint;
mod payload;
mod signer;

pub use connection::{Client, ClientError, Connection, element, expect_success};
pub use endpoint::{Dialer, Endpoint};
pub use payload::Payload;
pub use signer::{Key, Signature, Signer, UNSIGNED_PAYLOAD, encode, encode_path, sha256_hex};
