//! Chat Completions.

mod request;
mod stream;

pub(crate) use request::{body, options};
pub(crate) use stream::Stream;
