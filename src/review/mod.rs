//! AdmissionReview in, response out.

mod object;
pub mod ownership;
mod request;
mod response;

pub use object::{Object, api_version, group_of, is_bookkeeping};
pub use request::{Operation, Write};
pub use response::{Denial, Response};
