//! From settings to a model that is ready to be asked.

use std::sync::Arc;

use coppice_context::{Mode, POLICY_VERSION, Policy, tokens};
use coppice_provider::{
    Api, Client, Dialect, FaultKind, Model, ModelData, ModelInfo, ToolCalls, presets,
};

use super::Agent;
use crate::{
    Config, Error, Result, UsageError, Warning,
    config::DEFAULT_WINDOW,
    driver::{ModelChoice, Models},
    error::invalid,
    record::Settings,
};

/// A model that is ready to be asked.
pub struct Connection {
    pub(crate) choice: ModelChoice,
    /// Its API and address, if it is behind one.
    pub server: Option<(Api, String)>,
    /// The variable that its key comes from, if one is sent.
    pub key_source: Option<String>,
}

impl Connection {
    /// What is known of the model.
    pub fn model(&self) -> &ModelInfo {
        &self.choice.settings.model
    }

    /// The context policy for it.
    pub fn policy(&self) -> &Policy {
        &self.choice.settings.policy
    }
}

impl Agent {
    /// Finds the configured model's address, key, window and prices. Only a server that the user
    /// named is asked.
    pub async fn connect(&self) -> Result<Connection> {
        let config = self.config()?;
        if let Some(model) = &self.model {
            return Ok(Connection {
                choice: choose(model.clone(), &config)?,
                server: None,
                key_source: None,
            });
        }
        self.connect_to(&config).await
    }

    /// The main model, and those that subagents have in its place.
    pub(super) async fn connect_all(&self) -> Result<Models> {
        let config = self.config()?;
        let other = async |name: &String| -> Result<ModelChoice> {
            let named = Config {
                model: Some(name.clone()),
                ..Config::default()
            };
            let mut own = named.over(config.clone());
            // These were given for the main model.
            if own.model != config.model {
                own.prices = None;
                own.max_output = None;
                let most = self.described(&own)?.1.capacity.unwrap_or(usize::MAX);
                own.window = own.window.map(|window| window.min(most));
            }
            match self.connect_to(&own).await {
                Err(Error::Usage(UsageError::UnknownPrice(name))) => {
                    Err(UsageError::UnknownSubagentPrice(name).into())
                }
                connection => Ok(connection?.choice),
            }
        };
        let mut models = Models::new(self.connect().await?.choice);
        if let Some(name) = &config.task_model {
            models.for_tasks = Some(other(name).await?);
        }
        if let Some(name) = &config.retry_model {
            models.for_retries = Some(other(name).await?);
        }
        if let Some(name) = &config.fallback_model {
            models.fallback = Some(other(name).await?);
        }
        for (phase, name) in &config.phase_models {
            models.for_phases.insert(phase.clone(), other(name).await?);
        }
        Ok(models)
    }

    async fn connect_to(&self, config: &Config) -> Result<Connection> {
        let name = config.model.clone().ok_or(UsageError::NoModel)?;
        // By the time that the first reply has come, it is loaded.
        std::thread::spawn(tokens::preload);
        let choice = presets::Choice {
            model: &name,
            base_url: config.base_url.as_deref(),
            api: config.api,
        };
        let saved = self.saved_keys();
        let variable = |name: &str| {
            let set = std::env::var(name)
                .ok()
                .filter(|value| !value.trim().is_empty());
            set.or_else(|| saved.get(name).cloned())
        };
        let mut resolved = presets::resolve(&choice, &config.presets(), variable).map_err(
            |fault| match fault.kind {
                FaultKind::NoKey => UsageError::NoKey(fault.to_string()),
                _ => UsageError::Invalid(fault.to_string()),
            },
        )?;
        resolved
            .endpoint
            .validate(resolved.wire.api)
            .or_else(invalid)?;
        if let Some(address) = &self.foreign_address
            && config.base_url.as_ref() == Some(address)
            && resolved.key_source.as_deref() == Some(presets::OWN_KEY)
        {
            return Err(UsageError::ForeignAddress(address.clone()).into());
        }
        if config.tool_calls == Some(ToolCalls::Constrained) && resolved.wire.api != Api::Chat {
            return Err(UsageError::CannotConstrain.into());
        }
        resolved.wire.dialect.tool_calls = config.tool_calls.or(resolved.wire.dialect.tool_calls);
        let memo = self.places.memo(&format!(
            "{} {}",
            resolved.endpoint.base_url,
            resolved.wire.origin()
        ));
        if config.tool_calls == Some(ToolCalls::Auto) {
            memo.clear();
        } else if resolved.wire.dialect.tool_calls == Some(ToolCalls::Auto) && memo.is_set() {
            resolved.wire.dialect.tool_calls = Some(ToolCalls::Constrained);
            (self.warn)(Warning::Constrained(name.clone()));
        }
        resolved.endpoint.stall = config
            .stall
            .map_or(resolved.endpoint.stall, |stall| stall.0);

        let given = ModelData {
            window: config.window,
            capacity: None,
            prices: config.prices,
        };
        // Reading an update takes some milliseconds, and only a provider of the list is in it.
        let catalog = resolved.preset.catalog.as_ref();
        let list = catalog
            .map(|_| self.setup().price_list())
            .unwrap_or_default();
        let ModelData {
            window,
            capacity,
            prices,
        } = resolved.model_data(given, &list).await?;
        if config.max_cost.is_some_and(f64::is_finite) && prices.is_none() {
            return Err(UsageError::UnknownPrice(name).into());
        }
        if window.is_none() {
            (self.warn)(Warning::UnknownWindow(name));
        }
        let window = window.unwrap_or(DEFAULT_WINDOW);
        resolved.wire.effort = config.effort.clone();
        let spare = capacity.unwrap_or(window).saturating_sub(window);
        let room = config.policy_for(window, prices)?.reply_room + spare;
        resolved.limit_output(config.max_output, room);

        let server = Some((resolved.wire.api, resolved.endpoint.base_url.clone()));
        let patience = config.patience.map(|it| it.0.into()).unwrap_or_default();
        let client = Client::new(&resolved.endpoint, resolved.wire, window, prices, patience)
            .or_else(invalid)?;
        Ok(Connection {
            choice: ModelChoice {
                memo: Some(memo),
                ..choose(Arc::new(client), config)?
            },
            server,
            key_source: resolved.key_source,
        })
    }

    /// What is known of the model of these settings, without asking any server.
    fn described(&self, config: &Config) -> Result<(Dialect, ModelData)> {
        let Some(model) = &config.model else {
            return Ok(Default::default());
        };
        let choice = presets::Choice {
            model,
            base_url: config.base_url.as_deref(),
            api: config.api,
        };
        presets::describe(
            &choice,
            &self.config()?.presets(),
            &self.setup().price_list(),
        )
        .or_else(invalid)
    }

    /// The policy that a run with these settings would have, and the seconds for which its provider
    /// keeps a cache. It needs no key, and asks no server. Of the configuration files, only their
    /// providers count.
    pub fn offline_policy(&self, mode: Option<Mode>) -> Result<(Policy, Option<u64>)> {
        let mut config = self.overrides().clone();
        config.policy = mode.or(config.policy);
        let (dialect, listed) = self.described(&config)?;
        let window = config.window.or(listed.window).unwrap_or(DEFAULT_WINDOW);
        let policy = Policy {
            bound_reasoning: dialect.bound_reasoning,
            ..config.policy_for(window, config.prices.or(listed.prices))?
        };
        Ok((policy, dialect.cache_life_s))
    }
}

fn choose(model: Arc<dyn Model>, config: &Config) -> Result<ModelChoice> {
    let info = model.info();
    let policy = Policy {
        bound_reasoning: info.bound_reasoning,
        ..config.policy_for(info.window, info.prices)?
    };
    Ok(ModelChoice {
        model,
        memo: None,
        settings: Settings {
            policy_version: POLICY_VERSION,
            policy,
            model: info,
        },
    })
}
