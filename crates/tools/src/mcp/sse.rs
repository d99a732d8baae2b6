//! The older HTTP transport, which rmcp no longer has: one stream of events brings the answers, and
//! its first event says where to post.

use std::io;

use futures_util::{Sink, Stream, StreamExt, future::ready, sink};
use reqwest::{Client, Url, header::ACCEPT};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use sse_stream::SseStream;

use super::Failure;

pub(super) async fn open(
    http: Client,
    url: &Url,
) -> Result<
    (
        impl Sink<ClientJsonRpcMessage, Error = io::Error> + Unpin + use<>,
        impl Stream<Item = ServerJsonRpcMessage> + Unpin + use<>,
    ),
    Failure,
> {
    let request = http.get(url.clone()).header(ACCEPT, "text/event-stream");
    let response = request.send().await?.error_for_status()?;
    let mut events = Box::pin(SseStream::from_bytes_stream(response.bytes_stream()));
    let endpoint = loop {
        let event = events
            .next()
            .await
            .ok_or("it names no address to post to")??;
        if event.event.as_deref() == Some("endpoint") {
            break url.join(&event.data.unwrap_or_default())?;
        }
    };
    if endpoint.origin() != url.origin() {
        return Err("it asks for messages at another host, where your headers are not sent".into());
    }
    let posts = sink::unfold((), move |(), message: ClientJsonRpcMessage| {
        let request = http.post(endpoint.clone()).json(&message);
        async move {
            let response = request.send().await.and_then(|it| it.error_for_status());
            response.map(drop).map_err(io::Error::other)
        }
    });
    let answers = events
        .take_while(|event| ready(event.is_ok()))
        .filter_map(|event| {
            let data = event.ok().and_then(|event| event.data);
            ready(data.and_then(|data| serde_json::from_str(&data).ok()))
        });
    Ok((Box::pin(posts), answers))
}
