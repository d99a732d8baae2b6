//! HTTP and server-sent events, through async-openai, with its hidden retries and default key
//! turned off.

use std::{error::Error, time::Duration};

use async_openai::{
    config::Config, error::OpenAIError, middleware::HttpRequestFactory,
    traits::RequestOptionsBuilder,
};
use futures_util::{Stream, StreamExt};
use jiff::Timestamp;
use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
    redirect,
};
use secrecy::SecretString;
use serde_json::Value;

use crate::{Api, Body, Fault, FaultKind, retry_after};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Where requests go. This stays out of the log.
#[derive(Clone)]
pub struct Endpoint {
    /// The address, up to but not including the API's own path.
    pub base_url: String,
    /// The key to send, if any.
    pub key: Option<String>,
    /// Where the key goes, if not where the API usually has it.
    pub key_header: Option<String>,
    /// How long a stream may be silent.
    pub stall: Duration,
}

impl Endpoint {
    fn url(&self) -> Result<Url, Fault> {
        let base_url = self.base_url.trim().trim_end_matches('/');
        let url = Url::parse(base_url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| Fault::fatal(format!("`{base_url}` is not an http:// or https:// URL")))
    }

    /// Finds a malformed address or key, before anything is sent.
    pub fn validate(&self, api: Api) -> Result<(), Fault> {
        self.url()?;
        headers(self, api).map(drop)
    }
}

#[derive(Clone)]
struct Target {
    base_url: String,
    headers: HeaderMap,
    unused_key: SecretString,
}

impl Config for Target {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base_url)
    }

    fn query(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }

    fn api_base(&self) -> &str {
        &self.base_url
    }

    fn api_key(&self) -> &SecretString {
        &self.unused_key
    }
}

pub(crate) struct Transport {
    client: async_openai::Client<Target>,
    http: reqwest::Client,
    api: Api,
}

impl Transport {
    pub fn new(endpoint: &Endpoint, api: Api) -> Result<Self, Fault> {
        let base_url = endpoint.base_url.trim().trim_end_matches('/').to_owned();
        let url = endpoint.url()?;
        let target = Target {
            base_url,
            headers: headers(endpoint, api)?,
            unused_key: SecretString::default(),
        };
        let http =
            http_client(&url, endpoint.stall).map_err(|error| Fault::fatal(causes(&error)))?;
        let sender = http.clone();
        let service = tower::service_fn(move |request| send(sender.clone(), request));
        Ok(Self {
            client: async_openai::Client::build(http.clone(), target).with_http_service(service),
            http,
            api,
        })
    }

    pub async fn events(
        &self,
        body: &Body,
    ) -> Result<impl Stream<Item = Result<Value, Fault>> + use<>, Fault> {
        let stream = match self.api {
            Api::Chat => {
                self.client
                    .chat()
                    .create_stream_byot::<_, Value>(body)
                    .await
            }
            Api::Responses => {
                self.client
                    .responses()
                    .create_stream_byot::<_, Value>(body)
                    .await
            }
            Api::Messages => {
                self.client
                    .chat()
                    .path("/messages")
                    .map_err(fault)?
                    .create_stream_byot::<_, Value>(body)
                    .await
            }
        };
        Ok(stream.map_err(fault)?.map(|event| event.map_err(fault)))
    }

    /// A GET, or with a body a POST, for facts about the server.
    pub async fn ask(&self, url: &str, body: Option<Value>) -> Result<Value, Fault> {
        let request = body.map_or_else(
            || self.http.get(url).timeout(CONNECT_TIMEOUT),
            |body| self.http.post(url).json(&body),
        );
        let response = request
            .headers(self.client.config().headers())
            .send()
            .await
            .map_err(|error| fault(error.into()))?;
        let status = response.status();
        let body = response.text().await.unwrap_or_default();
        serde_json::from_str(&body)
            .ok()
            .filter(|_| status.is_success())
            .ok_or_else(|| Fault::from_response(status.as_u16(), &body, None))
    }
}

fn headers(endpoint: &Endpoint, api: Api) -> Result<HeaderMap, Fault> {
    let mut headers = HeaderMap::new();
    if api == Api::Messages {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    if let Some(key) = endpoint.key.as_deref().map(str::trim) {
        let name = endpoint
            .key_header
            .as_deref()
            .or((api == Api::Messages).then_some("x-api-key"));
        let value = HeaderValue::from_str(&if name.is_some() {
            key.into()
        } else {
            format!("Bearer {key}")
        });
        let name = name
            .map_or(Ok(AUTHORIZATION), str::parse)
            .map_err(|_| Fault::fatal("`key_header` is not a header's name"))?;
        let mut value = value.map_err(|_| {
            Fault::fatal("the API key holds a line break or another control character")
        })?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

fn http_client(url: &Url, stall: Duration) -> reqwest::Result<reqwest::Client> {
    let origin = url.origin();
    let within_origin = redirect::Policy::custom(move |attempt| {
        if attempt.url().origin() == origin && attempt.previous().len() < 5 {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("coppice/", env!("CARGO_PKG_VERSION")))
        .redirect(within_origin)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(stall);
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: std::net::IpAddr| address.is_loopback())
    {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Reading the system's certificates would be most of the start-up time.
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build()
}

/// async-openai would drop the headers of a failed response, and the status of one whose body has
/// another shape.
async fn send(
    http: reqwest::Client,
    request: HttpRequestFactory,
) -> Result<reqwest::Response, OpenAIError> {
    let response = http.execute(request.build().await?).await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let retry_after = retry_after::in_headers(response.headers(), Timestamp::now());
    let body = if status.is_redirection() {
        "the server redirects to another host, where the key and the conversation are not sent"
            .into()
    } else {
        response.text().await.unwrap_or_default()
    };
    Err(OpenAIError::Boxed(Box::new(Fault::from_response(
        status.as_u16(),
        &body,
        retry_after,
    ))))
}

fn fault(error: OpenAIError) -> Fault {
    match error {
        OpenAIError::Boxed(error) => error
            .downcast()
            .map_or_else(|other| Fault::fatal(causes(&*other)), |fault| *fault),
        OpenAIError::Reqwest(error) if error.is_connect() => Fault {
            kind: FaultKind::Unreachable,
            message: causes(&error),
        },
        OpenAIError::Reqwest(error) => Fault::passing(causes(&error)),
        other => Fault::passing(format!("the stream broke or stalled: {other}")),
    }
}

pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
