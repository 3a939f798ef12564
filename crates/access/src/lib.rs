//! Who may do what. No I/O: `decision::decide` answers a `Question` from policies, ACLs and ownership.

mod acl;
mod action;
mod decision;
mod facts;
mod policy;
mod question;
mod truth;

pub use acl::{Acl, Grantee, Ownership, Permission, PublicAccessBlock};
pub use action::Action;
pub use decision::{Decision, decide};
pub use facts::{Client, Facts, SignedIn, Signing};
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub use policy::fuzzing;
pub use policy::{POLICY_BYTES, Policy, PolicyError, READY_MADE, wildcard_matches};
pub use question::{BucketRules, Caller, Question, Resource, Subject, Tag, UserId};
pub use truth::Truth;
