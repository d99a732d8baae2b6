//! The server. It listens on loopback until it is dropped.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Uri},
    response::Response,
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use serde_json::Value;

use crate::{Answer, Api, Request, cache::Cache, request, rules, say, stream::events};

/// How the server behaves.
#[derive(Clone)]
pub struct Rules {
    /// A larger request is refused as real servers refuse it.
    pub window: usize,
    /// Each reply has reasoning, which must come back as the format demands.
    pub thinks: bool,
    /// Keep only the last request, for a run too long to hold.
    pub forgets: bool,
    /// What a GET of each path answers, such as `/v1/models`.
    pub pages: Vec<(&'static str, Value)>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            window: 128_000,
            thinks: false,
            forgets: false,
            pages: Vec::new(),
        }
    }
}

struct Shared {
    rules: Rules,
    script: Box<dyn FnMut(&Request) -> Answer + Send>,
    requests: Vec<Request>,
    cache: Cache,
}

/// A scripted model behind all three APIs.
pub struct Server {
    /// Ends in `/v1`.
    pub url: String,
    shared: Arc<Mutex<Shared>>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

impl Server {
    /// Gives these answers in order. A request for a summary is answered apart, and one too many is
    /// refused.
    pub fn playing(answers: impl IntoIterator<Item = Answer>) -> Self {
        Self::playing_by(Rules::default(), answers)
    }

    /// Gives these answers in order, and holds each request to `rules`.
    pub fn playing_by(rules: Rules, answers: impl IntoIterator<Item = Answer>) -> Self {
        let mut answers = Vec::from_iter(answers).into_iter();
        Self::start(rules, move |request| {
            if request.is_summary() {
                say("Earlier work, in brief.")
            } else {
                answers
                    .next()
                    .unwrap_or(Answer::error(400, "the script has ended"))
            }
        })
    }

    /// Answers each request with what `script` makes of it.
    pub fn start(rules: Rules, script: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        let shared = Arc::new(Mutex::new(Shared {
            rules,
            script: Box::new(script),
            requests: Vec::new(),
            cache: Cache::default(),
        }));
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
        let url = format!(
            "http://{}/v1",
            listener.local_addr().expect("a bound address")
        );
        let app = axum::Router::new()
            .fallback(serve)
            .layer(DefaultBodyLimit::disable())
            .with_state(shared.clone());
        let (stop, stopped) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || -> std::io::Result<()> {
            listener.set_nonblocking(true)?;
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let listener =
                    tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| _ = stream.set_nodelay(true));
                tokio::select! { outcome = axum::serve(listener, app).into_future() => outcome, _ = stopped => Ok(()) }
            })
        });
        Self {
            url,
            shared,
            _stop: stop,
        }
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().expect("the script did not panic")
    }

    /// Every request so far, refused ones too.
    pub fn requests(&self) -> Vec<Request> {
        self.shared().requests.clone()
    }

    /// How many requests have come.
    pub fn count(&self) -> usize {
        self.shared().requests.len()
    }

    /// The latest request.
    pub fn last(&self) -> Request {
        self.shared()
            .requests
            .last()
            .expect("a request was made")
            .clone()
    }

    /// Why each refused request was refused.
    pub fn refusals(&self) -> Vec<String> {
        self.shared()
            .requests
            .iter()
            .filter_map(|request| request.refusal.clone())
            .collect()
    }

    /// The bill as a multiple of what an ideal prefix cache would have charged.
    pub fn bill_over_ideal(&self) -> f64 {
        let cache = &self.shared().cache;
        cache.billed / cache.ideal
    }
}

impl Shared {
    fn answer(&mut self, path: &str, headers: HeaderMap, raw: String) -> Answer {
        let api = match path.rsplit('/').next() {
            Some("completions") => Api::Chat,
            Some("responses") => Api::Responses,
            Some("messages") => Api::Messages,
            _ => {
                return self
                    .rules
                    .pages
                    .iter()
                    .find(|page| page.0 == path)
                    .map_or(Answer::error(404, "no such page"), |page| {
                        Answer::error(200, &page.1)
                    });
            }
        };
        let body: Value = serde_json::from_str(&raw).expect("the body is JSON");
        let blocks = request::blocks(api, &body);
        let prefixes = self.cache.prefixes(&blocks);
        let mut request = Request {
            api,
            raw,
            headers,
            blocks,
            tokens: prefixes.last().map_or(0, |last| last.1),
            refusal: None,
        };
        let refusal = rules::refusal(&request, &body, &self.rules);
        request.refusal = refusal.as_ref().map(Value::to_string);
        let answer = refusal.map_or_else(
            || (self.script)(&request),
            |refusal| Answer::error(400, refusal),
        );
        let answer = self.on_the_wire(answer, &request, &prefixes);
        self.requests.retain(|_| !self.rules.forgets);
        self.requests.push(request);
        answer
    }

    fn on_the_wire(
        &mut self,
        answer: Answer,
        request: &Request,
        prefixes: &crate::cache::Prefixes,
    ) -> Answer {
        match answer {
            Answer::Reply {
                text,
                calls,
                cut_short,
            } => {
                let cached = self.cache.bill(request.api, &request.blocks, prefixes);
                // Ids and thoughts come from the request, so that a request which is sent again
                // gets the same reply.
                let thought = rules::signature(&request.blocks);
                let calls = calls.iter().enumerate().map(|(at, (name, arguments))| {
                    (format!("call_{}{at}", &thought[..8]), &**name, &**arguments)
                });
                let thought = self.rules.thinks.then_some(thought.as_str());
                Answer::events(&events(
                    request.api,
                    &text,
                    &calls.collect::<Vec<_>>(),
                    thought,
                    cut_short,
                    (request.tokens, cached),
                ))
            }
            Answer::Torn { whole, tail } => {
                let cache = std::mem::take(&mut self.cache);
                let mut answer = self.on_the_wire(*whole, request, prefixes);
                self.cache = cache;
                if let Answer::Raw { chunks, .. } = &mut answer {
                    chunks.splice(chunks.len() / 2.., [tail.into()]);
                }
                answer
            }
            Answer::Late(delay, answer) => {
                Answer::Late(delay, self.on_the_wire(*answer, request, prefixes).into())
            }
            raw => raw,
        }
    }
}

async fn serve(
    State(shared): State<Arc<Mutex<Shared>>>,
    uri: Uri,
    headers: HeaderMap,
    raw: String,
) -> Response {
    let mut answer =
        shared
            .lock()
            .expect("the script did not panic")
            .answer(uri.path(), headers, raw);
    while let Answer::Late(delay, late) = answer {
        tokio::time::sleep(delay).await;
        answer = *late;
    }
    if let Answer::Endless(chunk) = answer {
        let chunks = stream::repeat(chunk).then(async |chunk| {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            Ok::<_, Infallible>(chunk)
        });
        let response = Response::builder().header("content-type", "text/event-stream");
        return response
            .body(Body::from_stream(chunks))
            .expect("a valid response");
    }
    let Answer::Raw {
        status,
        headers,
        chunks,
        hangs,
    } = answer
    else {
        unreachable!("every answer is bytes by now")
    };
    let chunks = stream::iter(chunks).then(async |chunk| {
        tokio::task::yield_now().await;
        Ok::<_, Infallible>(chunk)
    });
    let body = Body::from_stream(chunks.chain(stream::pending().take(hangs.into())));
    let response = Response::builder()
        .status(status)
        .header("content-type", "text/event-stream");
    headers
        .into_iter()
        .fold(response, |response, (name, value)| {
            response.header(name, value)
        })
        .body(body)
        .expect("a valid response")
}
