//! Chat Completions.

mod request;
mod stream;
mod strict_schema;

pub(crate) use request::{body, options};
pub(crate) use stream::Stream;
