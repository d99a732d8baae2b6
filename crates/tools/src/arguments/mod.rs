//! Turns the arguments that models really send into those of a tool's schema.
//!
//! Models carry habits over from other agents, and small ones mix up JSON types. Whatever has one
//! plain reading is taken, and only what has two is refused. The history keeps each call as the
//! model wrote it.

pub mod habits;
mod names;

use coppice_context::{Call, ToolSpec};
use serde_json::Value;

use crate::RawArguments;

/// A call with its arguments as the tool's schema has them.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalized {
    /// The call, with its arguments under the schema's names and types.
    pub call: Call,
    /// Arguments that the tool does not have, and that the model may have expected to do something.
    pub ignored: Vec<String>,
}

impl Normalized {
    /// The line that tells the model what was ignored, if anything was.
    pub fn notice(&self) -> Option<String> {
        (!self.ignored.is_empty())
            .then(|| format!("[ignored arguments: {}]", self.ignored.join(", ")))
    }
}

/// The error tells the model what is ambiguous.
pub fn normalize(
    call: &Call,
    spec: &ToolSpec,
    translate: fn(&mut RawArguments) -> Result<(), String>,
) -> Result<Normalized, String> {
    let mut normalized = Normalized {
        call: call.clone(),
        ignored: Vec::new(),
    };
    // Text that is no object gets its error when it is parsed.
    let Some(mut fields) = object(&call.arguments) else {
        return Ok(normalized);
    };
    fields.retain(|_, value| !value.is_null());
    let ambiguous = |why: String| format!("Not run: {why}.");
    translate(&mut fields).map_err(ambiguous)?;
    let fields =
        fit_fields(fields, &spec.parameters, &mut normalized.ignored).map_err(ambiguous)?;
    normalized.call.arguments = Value::Object(fields).to_string();
    Ok(normalized)
}

/// Whether `key` names one of a tool's arguments, as we or other agents call it.
pub fn is_argument(key: &str, spec: &ToolSpec) -> bool {
    spec.parameters["properties"]
        .as_object()
        .is_some_and(|properties| names::property(key, properties).is_some())
}

/// The arguments, even if they were encoded twice or wrapped in a field of their own.
fn object(text: &str) -> Option<RawArguments> {
    match serde_json::from_str(text).ok()? {
        Value::String(inner) => object(&inner),
        Value::Object(fields) => match fields.get("arguments").or(fields.get("parameters")) {
            Some(inner) if fields.len() == 1 => object(&inner.to_string()),
            _ => Some(fields),
        },
        _ => None,
    }
}

fn fit_fields(
    given: RawArguments,
    schema: &Value,
    ignored: &mut Vec<String>,
) -> Result<RawArguments, String> {
    let no_properties = RawArguments::new();
    let properties = schema["properties"].as_object().unwrap_or(&no_properties);
    let mut fitted = RawArguments::new();
    for (key, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
        let Some((name, schema)) = names::property(&key, properties) else {
            if names::changes_the_effect(&key) && boolean(&value) != Some(false) {
                return Err(format!(
                    "this tool has no `{key}`, and would do something else without it"
                ));
            }
            if !names::is_commentary(&key) {
                ignored.push(key);
            }
            continue;
        };
        if value == "" && schema["type"] != "string" {
            continue;
        }
        let value = fit(value, schema, ignored)?;
        if fitted.get(name).is_some_and(|earlier| *earlier != value) {
            return Err(format!(
                "`{name}` is given twice, under two names and with different values"
            ));
        }
        fitted.insert(name.clone(), value);
    }
    // Sorted keys give a call one text, in whatever order its arguments came.
    fitted.sort_keys();
    Ok(fitted)
}

/// The value in the type that the schema wants. One that has no such reading is left for the parser
/// to name.
fn fit(value: Value, schema: &Value, ignored: &mut Vec<String>) -> Result<Value, String> {
    Ok(match (schema["type"].as_str().unwrap_or_default(), value) {
        ("integer", value) => integer(&value).map_or(value, Value::from),
        ("boolean", value) => boolean(&value).map_or(value, Value::from),
        ("string", Value::String(text)) => variant(&text, schema).unwrap_or(text.into()),
        ("string", value @ (Value::Number(_) | Value::Bool(_))) => value.to_string().into(),
        ("array", value) => {
            let items = list(value)
                .into_iter()
                .map(|item| fit(item, &schema["items"], ignored));
            items.collect::<Result<_, _>>()?
        }
        ("object", Value::Object(fields)) => fit_fields(fields, schema, ignored)?.into(),
        (_, value) => value,
    })
}

fn integer(value: &Value) -> Option<i64> {
    let number = value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())?;
    (number.fract() == 0.0).then_some(number as i64)
}

fn boolean(value: &Value) -> Option<bool> {
    let word = value
        .as_str()
        .map_or_else(|| value.to_string(), |word| word.trim().to_lowercase());
    match word.as_str() {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// The items of a list, of a list that was sent as text, or the one item that was sent alone.
fn list(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::String(text) => {
            serde_json::from_str(&text).unwrap_or_else(|_| text.lines().map(Value::from).collect())
        }
        item => vec![item],
    }
}

/// The variant of an enum that `text` spells in any letter case, or whose first word it is.
fn variant(text: &str, schema: &Value) -> Option<Value> {
    let variants = schema["enum"].as_array()?;
    let given = names::plain(text);
    let is_meant = |variant: &&Value| {
        let name = variant.as_str().unwrap_or_default();
        given == names::plain(name)
            || name
                .split('_')
                .next()
                .is_some_and(|word| given == names::plain(word))
    };
    variants.iter().find(is_meant).cloned()
}
