//! A model's window and prices: from the price list, or from the server itself.

use serde_json::{Value, json};

use crate::{
    Api, Fault, Local, PriceList, Prices, Resolved, ToolCalls,
    completion::{items, text},
    transport::Transport,
};

/// Every request pays for its whole history, and some providers take less input than their window
/// suggests.
const LARGEST_DEFAULT_WINDOW: usize = 200_000;
/// For a model whose own limit is unknown. Current ones all take this.
const LARGEST_DEFAULT_OUTPUT: usize = 32_000;
/// Ollama drops the start of a long prompt without a word, so our estimate must never be the one
/// that is too low.
const OLLAMA_SHARE: f64 = 0.85;

/// What is known of a model's size and cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModelData {
    /// How many tokens a conversation is to fill.
    pub window: Option<usize>,
    /// How many it takes at most, where its provider publishes that.
    pub capacity: Option<usize>,
    /// What it costs.
    pub prices: Option<Prices>,
}

impl ModelData {
    /// From a provider's published figures. The window ends before tokens get dearer.
    pub(crate) fn published(capacity: Option<usize>, prices: Option<Prices>) -> Self {
        let cheap = prices.and_then(|prices| Some(prices.long?.above));
        let largest = cheap.unwrap_or(usize::MAX).min(LARGEST_DEFAULT_WINDOW);
        Self {
            window: capacity.map(|capacity| capacity.min(largest)),
            capacity,
            prices,
        }
    }

    fn loaded(window: usize) -> Self {
        Self {
            window: Some(window),
            ..Self::default()
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            window: self.window.or(other.window),
            capacity: self.capacity.or(other.capacity),
            prices: self.prices.or(other.prices),
        }
    }
}

impl Resolved {
    /// Fills in what the user has not `given`. Only the server that the user named is ever asked,
    /// and if it turns out to be one that can constrain output, the wire says so from then on.
    pub async fn model_data(
        &mut self,
        given: ModelData,
        list: &PriceList,
    ) -> Result<ModelData, Fault> {
        let mut known = self.listed_data(given, list);
        let is_newer_than_list = known.prices.is_none() && self.preset.catalog.is_some();
        if self.preset.local == Some(Local::Ollama) {
            let served = self.ollama_data().await?;
            let most = served.capacity.or(served.window).unwrap_or(usize::MAX);
            known.window = known.window.map(|window| window.min(most));
            Ok(known.or(served))
        } else if known.window.is_none() || is_newer_than_list {
            Ok(known.or(self.served_data().await?))
        } else {
            Ok(known)
        }
    }

    /// Fills in what the user has not `given` from the preset and the price list, and asks no
    /// server.
    pub(crate) fn listed_data(&self, given: ModelData, list: &PriceList) -> ModelData {
        let preset = &self.preset;
        let known = given.or(ModelData {
            window: preset.window,
            capacity: None,
            prices: preset.prices.or(preset.local.map(|_| Prices::default())),
        });
        let catalog = preset.catalog.as_deref();
        let listed = catalog.and_then(|catalog| list.find(catalog, &self.wire.model));
        known.or(listed.unwrap_or_default())
    }

    /// Sets the most tokens of a reply, with its thinking. `room` is what the model can take beyond
    /// the longest prompt, since some servers refuse a limit that would not fit.
    pub fn limit_output(&mut self, asked: Option<usize>, room: usize) {
        let set = asked.or(self.preset.max_output);
        self.wire.max_output = set.unwrap_or(room.min(LARGEST_DEFAULT_OUTPUT));
        let field = match (self.wire.api, self.preset.api) {
            (Api::Responses, _) => "max_output_tokens",
            // OpenAI's reasoning models refuse the older name, which is all that others know.
            (Api::Chat, Api::Responses) => "max_completion_tokens",
            _ => "max_tokens",
        };
        if set.is_some() {
            self.wire.dialect.output_field.get_or_insert(field.into());
        }
    }

    fn server(&self) -> Result<(Transport, &str), Fault> {
        let root = self.endpoint.base_url.trim_end_matches('/');
        Ok((
            Transport::new(&self.endpoint, self.wire.api)?,
            root.strip_suffix("/v1").unwrap_or(root),
        ))
    }

    async fn served_data(&mut self) -> Result<ModelData, Fault> {
        let (server, root) = self.server()?;
        let url = match self.preset.local {
            Some(Local::LmStudio) => format!("{root}/api/v0/models"),
            _ => format!("{}/models", self.endpoint.base_url),
        };
        let listing = server.ask(&url, None).await.unwrap_or_default();
        let models = items(&listing["data"]);
        let model = models
            .iter()
            .find(|model| model["id"] == *self.wire.model)
            .or(models.first().filter(|_| models.len() == 1));
        let Some(model) = model else {
            return Ok(ModelData::default());
        };
        if ["llamacpp", "library", "vllm"]
            .iter()
            .any(|server| model["owned_by"] == *server)
        {
            self.wire.dialect.tool_calls.get_or_insert(ToolCalls::Auto);
        }
        if model["owned_by"] == "library" {
            return self.ollama_data().await;
        }
        let figure = |places: &[&str]| {
            let figure = |place: &&str| Some(model.pointer(place)?.as_u64()? as usize);
            places.iter().filter_map(figure).find(|tokens| *tokens > 0)
        };
        if let Some(window) = figure(&["/meta/n_ctx", "/max_model_len", "/loaded_context_length"]) {
            return Ok(ModelData::loaded(window));
        }
        let advertised = figure(&[
            "/context_length",
            "/max_context_length",
            "/max_input_tokens",
        ]);
        Ok(ModelData::published(
            advertised.filter(|_| self.preset.local.is_none()),
            served_prices(&model["pricing"]),
        ))
    }

    async fn ollama_data(&self) -> Result<ModelData, Fault> {
        let (server, root) = self.server()?;
        let name = &self.wire.model;
        let ask = async |path: &str, body| server.ask(&format!("{root}/api/{path}"), body).await;
        let unknown = || {
            Fault::fatal(format!(
                "Ollama does not say which window {name} has; update Ollama"
            ))
        };

        // A cloud model is never loaded here, and has the whole window that it was trained for.
        let shown = ask("show", Some(json!({"model": name}))).await;
        let is_remote = |shown: &Value| !text(&shown["remote_host"]).is_empty();
        if name.ends_with(":cloud") || name.ends_with("-cloud") || shown.iter().any(is_remote) {
            let info = &shown?["model_info"];
            let key = format!("{}.context_length", text(&info["general.architecture"]));
            let capacity = info[key].as_u64().ok_or_else(unknown)?;
            return Ok(ModelData::published(Some(capacity as usize), None));
        }

        // Only a loaded model has a real window, and a request with no prompt loads it.
        ask("generate", Some(json!({"model": name, "stream": false}))).await?;
        let running = ask("ps", None).await?;
        let is_ours = |model: &&Value| {
            let running = text(&model["name"]);
            running.eq_ignore_ascii_case(name)
                || running.eq_ignore_ascii_case(&format!("{name}:latest"))
        };
        let loaded = items(&running["models"])
            .iter()
            .find(is_ours)
            .and_then(|model| model["context_length"].as_f64());
        let window = loaded.ok_or_else(unknown)? * OLLAMA_SHARE;
        Ok(ModelData::loaded(window as usize))
    }
}

/// OpenRouter's form: dollars for one token, as text, and -1 where it depends on the routing.
fn served_prices(pricing: &Value) -> Option<Prices> {
    let price = |name: &str| {
        let dollars: f64 = pricing[name].as_str()?.parse().ok()?;
        Some((dollars * 1e12).round() / 1e6)
    };
    let input = price("prompt")?;
    let prices = Prices {
        input,
        output: price("completion")?,
        cache_read: price("input_cache_read").unwrap_or(input),
        cache_write: price("input_cache_write").unwrap_or(input),
        long: None,
    };
    prices.are_valid().then_some(prices)
}
