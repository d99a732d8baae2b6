//! A model's window and prices: from the genai-prices data, or from the server itself.

use genai_prices::{Calculator, PriceRequest, UsageKey};
use serde_json::{Value, json};

use crate::{Fault, Local, Prices, Resolved, ToolCalls, completion::items, transport::Transport};

/// Above this, several providers charge more for every token, or take less input than their window
/// suggests.
const LARGEST_DEFAULT_WINDOW: usize = 200_000;
/// Ollama drops the start of a long prompt without a word, so our estimate must never be the one
/// that is too low.
const OLLAMA_SHARE: f64 = 0.85;

/// What is known of a model's size and cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModelData {
    /// How many tokens it takes.
    pub window: Option<usize>,
    /// What it costs.
    pub prices: Option<Prices>,
}

impl Resolved {
    /// Fills in what the user has not `given`. Only the server that the user named is ever asked,
    /// and if it turns out to be one that can constrain output, the wire says so from then on.
    pub async fn model_data(&mut self, given: ModelData) -> Result<ModelData, Fault> {
        let mut model_data = self.listed_data(given);
        if self.preset.local == Some(Local::Ollama) {
            let loaded = self.ollama_window().await?;
            model_data.window = Some(
                model_data
                    .window
                    .map_or(loaded, |window| window.min(loaded)),
            );
        } else if model_data.window.is_none() {
            model_data.window = self.served_window().await?;
        }
        Ok(model_data)
    }

    /// The same from the preset and the price list alone.
    pub(crate) fn listed_data(&self, given: ModelData) -> ModelData {
        let mut model_data = ModelData {
            window: given.window.or(self.preset.window),
            prices: given.prices.or(self.preset.prices),
        };
        if let Some(catalog) = self
            .preset
            .catalog
            .as_deref()
            .filter(|_| model_data.window.is_none() || model_data.prices.is_none())
        {
            let listed = listed(catalog, &self.wire.model).unwrap_or_default();
            model_data = ModelData {
                window: model_data.window.or(listed.window),
                prices: model_data.prices.or(listed.prices),
            };
        }
        if self.preset.local.is_some() {
            model_data.prices.get_or_insert(Prices {
                input: 0.0,
                output: 0.0,
                cache_read: 0.0,
                cache_write: 0.0,
            });
        }
        model_data
    }

    fn server(&self) -> Result<(Transport, &str), Fault> {
        let root = self.endpoint.base_url.trim_end_matches('/');
        Ok((
            Transport::new(&self.endpoint, self.wire.api)?,
            root.strip_suffix("/v1").unwrap_or(root),
        ))
    }

    async fn served_window(&mut self) -> Result<Option<usize>, Fault> {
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
        let Some(model) = model else { return Ok(None) };
        if ["llamacpp", "library", "vllm"]
            .iter()
            .any(|server| model["owned_by"] == *server)
        {
            self.wire.dialect.tool_calls.get_or_insert(ToolCalls::Auto);
        }
        if model["owned_by"] == "library" {
            return self.ollama_window().await.map(Some);
        }
        let figure = |places: &[&str]| {
            places
                .iter()
                .find_map(|place| Some(model.pointer(place)?.as_u64()? as usize))
        };
        let advertised = figure(&[
            "/context_length",
            "/max_context_length",
            "/max_input_tokens",
        ]);
        let advertised = advertised
            .filter(|_| self.preset.local.is_none())
            .map(|window| window.min(LARGEST_DEFAULT_WINDOW));
        Ok(figure(&["/meta/n_ctx", "/max_model_len", "/loaded_context_length"]).or(advertised))
    }

    /// Only a loaded model has a real window, and a request with no prompt loads it.
    async fn ollama_window(&self) -> Result<usize, Fault> {
        let (server, root) = self.server()?;
        let name = &self.wire.model;
        server
            .ask(
                &format!("{root}/api/generate"),
                Some(json!({"model": name, "stream": false})),
            )
            .await?;
        let running = server.ask(&format!("{root}/api/ps"), None).await?;
        let is_ours = |model: &&Value| {
            let running = model["name"].as_str().unwrap_or_default();
            running.eq_ignore_ascii_case(name)
                || running.eq_ignore_ascii_case(&format!("{name}:latest"))
        };
        let loaded = items(&running["models"])
            .iter()
            .find(is_ours)
            .and_then(|model| model["context_length"].as_f64());
        let unknown = || {
            Fault::fatal(format!(
                "Ollama does not say which window it loaded {name} with; update Ollama"
            ))
        };
        Ok((loaded.ok_or_else(unknown)? * OLLAMA_SHARE) as usize)
    }
}

fn listed(catalog: &str, model: &str) -> Option<ModelData> {
    const SAMPLE: f64 = 1_000.0;
    let price = |keys: &[UsageKey]| {
        let mut usage = genai_prices::Usage::new();
        keys.iter()
            .for_each(|key| _ = usage.insert(key.clone(), SAMPLE));
        genai_prices::calculate(&PriceRequest::new(model, &usage).with_provider_id(catalog)).ok()
    };
    // Rounded, so that the last bits of a division never differ in two logs.
    let per_million =
        |keys: &[UsageKey]| Some((price(keys)?.total_price * 1e12 / SAMPLE).round() / 1e6);
    let found = price(&[])?;
    let provider = Calculator::bundled()
        .providers()
        .find(|provider| provider.id() == found.provider_id)?;
    let window = provider
        .models()
        .find(|model| model.id() == found.model_id)?
        .context_window();
    let prices = Prices {
        input: per_million(&[UsageKey::INPUT_TOKENS])?,
        output: per_million(&[UsageKey::OUTPUT_TOKENS])?,
        cache_read: per_million(&[UsageKey::INPUT_TOKENS, UsageKey::CACHE_READ_TOKENS])?,
        cache_write: per_million(&[UsageKey::INPUT_TOKENS, UsageKey::CACHE_WRITE_TOKENS])?,
    };
    Some(ModelData {
        window: window.map(|window| (window as usize).min(LARGEST_DEFAULT_WINDOW)),
        prices: Some(prices),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_cache_prices_from_the_data() {
        let model_data = listed("anthropic", "claude-haiku-4-5").unwrap();
        assert_eq!(
            model_data.prices,
            Some(Prices {
                input: 1.0,
                output: 5.0,
                cache_read: 0.1,
                cache_write: 1.25
            })
        );
        assert_eq!(model_data.window, Some(200_000));
        assert!(listed("anthropic", "no-such-model").is_none());
    }
}
