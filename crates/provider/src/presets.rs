//! From `PROVIDER/NAME` to an address, a key and a dialect.

use std::{collections::BTreeMap, time::Duration};

use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::{
    Api, Dialect, Endpoint, Fault, FaultKind, ModelData, PriceList, Prices, ToolCalls, Wire,
};

/// The variable that holds the key for any address that is not a provider's own.
pub const OWN_KEY: &str = "AGENT_API_KEY";
const OLLAMA_PORT: u16 = 11434;

/// How to reach one provider. `docs/providers.md` describes the form that it has in a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    /// Its address.
    pub base_url: Option<String>,
    /// A variable that replaces `base_url`.
    pub base_url_variable: Option<String>,
    /// Added to an address that does not end with it.
    pub base_path: String,
    /// The environment variable that holds its key.
    pub key_variable: Option<String>,
    /// Where the key goes, if not where the API usually has it.
    pub key_header: Option<String>,
    /// The API that it speaks.
    pub api: Api,
    /// The provider's id in the genai-prices data.
    pub catalog: Option<String>,
    /// A server that the user runs: it is free, needs no key, and is asked for its window.
    pub local: Option<Local>,
    /// The window of its models, where nothing more exact is known.
    pub window: Option<usize>,
    /// The prices of the provider's models, where nothing more exact is known.
    pub prices: Option<Prices>,
    /// The most tokens of a reply, with its thinking.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output: Option<usize>,
    /// How it departs from that API.
    pub dialect: Dialect,
    /// What differs for some of its models.
    pub models: Vec<ModelRule>,
}

/// The kinds of local server, by how each is asked for its window.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Local {
    /// One that gives it in its list of models, or beside that list.
    OpenAi,
    /// Ollama.
    Ollama,
    /// LM Studio.
    LmStudio,
}

/// Settings for the models whose names match a regular expression. Later rules win.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelRule {
    /// A regular expression for the names of the models.
    pub matching: String,
    /// The window of the models that match.
    pub window: Option<usize>,
    /// The prices of the models that match.
    pub prices: Option<Prices>,
    /// The most tokens of their replies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output: Option<usize>,
    /// The fields of the provider's dialect that differ for them.
    pub dialect: toml::Table,
}

/// The providers that need no configuration, by name.
pub fn built_in() -> BTreeMap<String, Preset> {
    toml::from_str(include_str!("../presets.toml")).expect("the built-in presets are valid")
}

/// What the user asked for.
pub struct Choice<'a> {
    /// `PROVIDER/NAME`, or a bare name.
    pub model: &'a str,
    /// An address in place of the provider's own.
    pub base_url: Option<&'a str>,
    /// An API in place of the provider's own.
    pub api: Option<Api>,
}

/// Where and how to send a model's requests.
pub struct Resolved {
    /// Its `max_output` waits for [`Self::limit_output`], since that depends on the window.
    pub wire: Wire,
    /// The address and the key.
    pub endpoint: Endpoint,
    /// The variable that the key came from.
    pub key_source: Option<String>,
    /// With the rules for this model applied.
    pub preset: Preset,
}

/// `variable` reads the environment.
pub fn resolve(
    choice: &Choice,
    presets: &BTreeMap<String, Preset>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Resolved, Fault> {
    let variable = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
    let named = choice.model.split_once('/').and_then(|(provider, model)| {
        let (provider, preset) = presets
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(provider))?;
        Some((provider.as_str(), model, preset.clone()))
    });
    let (provider, model, mut preset) = match (named, choice.base_url) {
        (Some(named), _) => named,
        (None, Some(url)) => ("", choice.model, bare(url, choice.api.unwrap_or_default())),
        (None, None) => {
            let known = presets
                .keys()
                .map(String::as_str)
                .collect::<Vec<_>>()
                .join(", ");
            return Err(Fault::fatal(format!(
                "`{}` names no known provider: write PROVIDER/NAME with one of {known}, or add --base-url URL",
                choice.model
            )));
        }
    };
    preset
        .apply_rules(model)
        .map_err(|error| Fault::fatal(format!("provider `{provider}`: {error}")))?;

    let own_url = preset
        .base_url_variable
        .as_deref()
        .and_then(variable)
        .or(preset.base_url.clone());
    let own_url = own_url.map(|url| complete(&url, &preset));
    let base_url = choice
        .base_url
        .map(|url| complete(url, &preset))
        .or(own_url.clone())
        .ok_or_else(|| {
            Fault::fatal(format!(
                "set {} for {provider}",
                preset
                    .base_url_variable
                    .as_deref()
                    .unwrap_or("its base_url")
            ))
        })?;
    let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
    let is_own_host = own_url.is_some_and(|own| origin(&own) == origin(&base_url));
    let key_variable = if is_own_host {
        preset.key_variable.as_deref()
    } else {
        Some(OWN_KEY)
    };
    let key = key_variable.and_then(variable);
    if let Some(name) =
        key_variable.filter(|_| key.is_none() && is_own_host && preset.local.is_none())
    {
        return Err(Fault {
            kind: FaultKind::NoKey,
            message: format!("set {name} to your key for {provider}"),
        });
    }
    // A local server says nothing while it reads a long prompt, and a hosted one while the model
    // thinks.
    let stall = Duration::from_secs(if preset.local.is_some() { 1_800 } else { 600 });
    if preset.local.is_some() {
        preset.dialect.tool_calls.get_or_insert(ToolCalls::Auto);
    }
    let api = choice.api.unwrap_or(preset.api);
    let dialect = preset.dialect.clone();
    Ok(Resolved {
        wire: Wire {
            api,
            provider: provider.into(),
            model: model.into(),
            dialect,
            effort: None,
            max_output: 0,
        },
        key_source: key_variable.filter(|_| key.is_some()).map(Into::into),
        endpoint: Endpoint {
            base_url,
            key,
            key_header: preset.key_header.clone(),
            stall,
        },
        preset,
    })
}

/// What is known of a model without a key and without asking any server.
pub fn describe(
    choice: &Choice,
    presets: &BTreeMap<String, Preset>,
    list: &PriceList,
) -> Result<(Dialect, ModelData), Fault> {
    // Neither the key nor the address is used, but both must seem to be there.
    let resolved = resolve(choice, presets, |_| Some("http://localhost".into()))?;
    Ok((
        resolved.wire.dialect.clone(),
        resolved.listed_data(ModelData::default(), list),
    ))
}

/// What is safe to assume of an unknown server.
fn bare(url: &str, api: Api) -> Preset {
    let is_ollama = Url::parse(url).is_ok_and(|url| url.port() == Some(OLLAMA_PORT));
    let dialect = Dialect {
        bound_reasoning: api == Api::Messages,
        ..Dialect::default()
    };
    Preset {
        api,
        dialect,
        local: is_ollama.then_some(Local::Ollama),
        ..Preset::default()
    }
}

fn complete(url: &str, preset: &Preset) -> String {
    let mut url = url.trim().trim_end_matches('/').to_owned();
    // OLLAMA_HOST is usually a bare host, with or without its port.
    if preset.local == Some(Local::Ollama) && !url.contains("://") {
        url = if url.contains(':') {
            format!("http://{url}")
        } else {
            format!("http://{url}:{OLLAMA_PORT}")
        };
    }
    if url.ends_with(&preset.base_path) {
        url
    } else {
        url + &preset.base_path
    }
}

impl Preset {
    pub(crate) fn apply_rules(&mut self, model: &str) -> Result<(), Box<dyn std::error::Error>> {
        for rule in std::mem::take(&mut self.models) {
            if regex::Regex::new(&rule.matching)?.is_match(model) {
                let mut dialect = toml::Table::try_from(&self.dialect)?;
                dialect.extend(rule.dialect);
                self.dialect = dialect.try_into()?;
                self.window = rule.window.or(self.window);
                self.prices = rule.prices.or(self.prices);
                self.max_output = rule.max_output.or(self.max_output);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(model: &str, base_url: Option<&str>) -> Resolved {
        let variable = |name: &str| name.ends_with("_KEY").then(|| format!("value of {name}"));
        resolve(
            &Choice {
                model,
                base_url,
                api: None,
            },
            &built_in(),
            variable,
        )
        .unwrap()
    }

    #[test]
    fn a_key_goes_only_to_its_own_host() {
        for (url, source) in [
            (None, "OPENAI_API_KEY"),
            (Some("https://api.openai.com/v2"), "OPENAI_API_KEY"),
            (Some("http://api.openai.com/v1"), OWN_KEY),
            (Some("https://proxy.example/v1"), OWN_KEY),
        ] {
            assert_eq!(
                resolved("openai/gpt-5", url).endpoint.key.unwrap(),
                format!("value of {source}")
            );
        }
    }

    #[test]
    fn rules_follow_the_model() {
        let dialect = |model| resolved(model, None).wire.dialect;
        assert!(
            dialect("openai/gpt-5.6-sol").cache_marks && !dialect("openai/gpt-5.4").cache_marks
        );
        assert!(dialect("anthropic/claude-opus-5-5").bound_reasoning);
        assert!(!dialect("anthropic/claude-opus-4-6").bound_reasoning);
        assert!(dialect("openai/gpt-6.2-sol").bound_reasoning);
        assert!(dialect("openrouter/openai/gpt-7").bound_reasoning);
        assert!(!dialect("openai/gpt-6.1").bound_reasoning);
        assert!(dialect("anthropic/claude-opus-4-6").adaptive_thinking);
        assert!(!dialect("anthropic/claude-haiku-4-5").adaptive_thinking);
        assert!(dialect("openrouter/anthropic/claude-opus-5-5").cache_marks);
    }
}
