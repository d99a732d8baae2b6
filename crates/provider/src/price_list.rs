//! The genai-prices data: as it was at the build, or as the user has updated it.

use std::time::Duration;

use genai_prices::{Calculator, PriceRequest, UsageKey};

use crate::{Fault, ModelData, Preset, Prices, Surcharge, transport::causes};

/// Where the project that keeps the data publishes it.
pub const PRICE_LIST_URL: &str = genai_prices::REMOTE_DATA_URL;
const DOWNLOAD_LIMIT: Duration = Duration::from_secs(60);
/// No provider's higher rate starts below the one, or above the other.
const SHORT_PROMPT: usize = 1_000;
const LONG_PROMPT: usize = 2_000_000;

/// Windows and prices by model. The default is the list that is built in.
#[derive(Default)]
pub struct PriceList {
    update: Option<Calculator>,
}

impl PriceList {
    /// The built-in list, under a newer one in genai-prices' JSON.
    pub fn with_update(json: &[u8]) -> Result<Self, Fault> {
        let refuse = |why: &str| Fault::fatal(format!("it is no price list: {why}"));
        let update = Calculator::from_json(json).map_err(|error| refuse(&error.to_string()))?;
        let list = Self {
            update: Some(update),
        };
        if list.updated_models() == 0 {
            return Err(refuse("it has no models"));
        }
        Ok(list)
    }

    /// Fetches an update's text. No key is sent.
    pub async fn download(url: &str) -> Result<String, Fault> {
        let text = async {
            let client = reqwest::Client::builder().timeout(DOWNLOAD_LIMIT).build()?;
            client
                .get(url)
                .send()
                .await?
                .error_for_status()?
                .text()
                .await
        };
        text.await.map_err(|error| Fault::fatal(causes(&error)))
    }

    /// How many models the update has.
    pub fn updated_models(&self) -> usize {
        let providers = self.update.iter().flat_map(Calculator::providers);
        providers.map(|provider| provider.models().count()).sum()
    }

    pub(crate) fn find(&self, provider: &str, model: &str) -> Option<ModelData> {
        recent(model).or_else(|| {
            let lists = [Calculator::bundled()].into_iter().chain(&self.update);
            // A list that is older than a model may take it for an earlier one, by the start of its
            // name. So the longer id wins, and the update if they are as long.
            let found = lists.filter_map(|data| listed(data, provider, model));
            found.max_by_key(|(id, _)| id.len()).map(|(_, data)| data)
        })
    }
}

fn recent(model: &str) -> Option<ModelData> {
    let mut rules: Preset = toml::from_str(include_str!("../recent.toml")).ok()?;
    rules.apply_rules(model).ok()?;
    Some(ModelData::published(rules.window, Some(rules.prices?)))
}

/// The id of the entry that matches, and its figures. The library gives totals and no rates, so
/// the rates are read from sample requests.
fn listed(data: &Calculator, provider: &str, model: &str) -> Option<(String, ModelData)> {
    let calculate = |counts: &[(UsageKey, usize)]| {
        let mut usage = genai_prices::Usage::new();
        for (key, count) in counts {
            usage.insert(key.clone(), *count as f64);
        }
        let request = PriceRequest::new(model, &usage).with_provider_id(provider);
        data.calculate(&request).ok()
    };
    // Rounded, so that the last bits of a division never differ in two logs.
    let round = |value: f64| (value * 1e6).round() / 1e6;
    let rates = |tokens: usize| {
        let prompt = (UsageKey::INPUT_TOKENS, tokens);
        let price = calculate(&[prompt, (UsageKey::OUTPUT_TOKENS, tokens)])?;
        let rate = |dollars: f64| round(dollars * 1e6 / tokens as f64);
        Some((rate(price.input_price), rate(price.output_price)))
    };
    let cache_rate = |key: UsageKey| {
        let price = calculate(&[(UsageKey::INPUT_TOKENS, SHORT_PROMPT), (key, SHORT_PROMPT)])?;
        Some(round(price.input_price * 1e6 / SHORT_PROMPT as f64))
    };

    let (input, output) = rates(SHORT_PROMPT)?;
    let (long_input, long_output) = rates(LONG_PROMPT)?;
    let long = (long_input > input && input > 0.0 && output > 0.0).then(|| Surcharge {
        above: longest_prompt(|tokens| rates(tokens) == Some((input, output))),
        input: round(long_input / input),
        output: round(long_output / output),
    });
    let prices = Prices {
        input,
        output,
        cache_read: cache_rate(UsageKey::CACHE_READ_TOKENS)?,
        cache_write: cache_rate(UsageKey::CACHE_WRITE_TOKENS)?,
        long,
    };

    let found = calculate(&[])?;
    let window = data
        .providers()
        .filter(|provider| provider.id() == found.provider_id)
        .flat_map(|provider| provider.models())
        .find(|model| model.id() == found.model_id)
        .and_then(|model| model.context_window());
    // An entry without prices reads as free.
    let prices = (input > 0.0 || output > 0.0).then_some(prices);
    let data = ModelData::published(window.map(|window| window as usize), prices);
    Some((found.model_id, data))
}

fn longest_prompt(has_usual_price: impl Fn(usize) -> bool) -> usize {
    let (mut usual, mut dearer) = (SHORT_PROMPT, LONG_PROMPT);
    while dearer - usual > 1 {
        let middle = usual.midpoint(dearer);
        if has_usual_price(middle) {
            usual = middle;
        } else {
            dearer = middle;
        }
    }
    usual
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Usage;

    fn find(provider: &str, model: &str) -> Option<ModelData> {
        PriceList::default().find(provider, model)
    }

    #[test]
    fn reads_cache_prices_from_the_data() {
        let model_data = find("anthropic", "claude-haiku-4-5").unwrap();
        assert_eq!(model_data.prices, "1,5,0.1,1.25".parse().ok());
        assert_eq!(model_data.window, Some(200_000));
        assert!(find("anthropic", "no-such-model").is_none());
    }

    #[test]
    fn a_long_request_costs_more_and_the_window_stops_short_of_it() {
        let haiku = find("anthropic", "claude-haiku-5-5").unwrap();
        let cost = |input| {
            let usage = Usage {
                input,
                output: 1_000,
                ..Usage::default()
            };
            (haiku.prices.unwrap().cost(usage) * 1e6).round()
        };
        assert_eq!((cost(100_000), cost(100_002)), (10_500.0, 52_501.0));
        assert_eq!(haiku.window, Some(100_000));
    }

    #[test]
    fn an_old_update_does_not_misprice_a_newer_model() {
        let old = r#"[{"id": "anthropic", "name": "A", "api_pattern": "none", "models": [
            {"id": "claude", "match": {"starts_with": "claude"}, "prices": {"input_mtok": 77}}
        ]}]"#;
        let list = PriceList::with_update(old.as_bytes()).unwrap();
        let input = |model| list.find("anthropic", model).unwrap().prices.unwrap().input;
        let models = ["claude-sonnet-5-6", "claude-haiku-4-5", "claude-other"];
        assert_eq!(models.map(input), [2.0, 1.0, 77.0]);
    }

    #[test]
    fn the_newest_models_have_a_price_and_a_window() {
        for (provider, model) in [
            ("anthropic", "claude-sonnet-5-6"),
            ("anthropic", "claude-opus-5-6-20261201"),
            ("anthropic", "claude-fable-5-2"),
            ("openai", "gpt-6.2-sol"),
            ("azure", "gpt-6.3-astra-2026-12-01"),
            ("google", "gemini-4-argon"),
            ("google", "gemini-4-neon"),
        ] {
            let found = find(provider, model).unwrap();
            assert!(found.prices.unwrap().input > 0.0, "{model}");
            assert_eq!(found.window, Some(200_000), "{model}");
        }
    }
}
