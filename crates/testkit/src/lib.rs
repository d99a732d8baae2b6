//! A scripted model server that refuses what real ones refuse, and a scratch project to run the binary in.

mod answer;
mod cache;
mod project;
mod request;
mod rules;
mod server;
mod stream;

pub use answer::{Answer, call, finish, say};
pub use project::{Project, Ran};
pub use request::{Api, Block, Request};
pub use server::{Rules, Server};
pub use stream::events;
