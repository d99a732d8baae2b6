//! Makes a server's schema into one that providers take. One that they refuse fails every request.

use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

/// Anthropic and OpenAI refuse these at the root.
const COMBINERS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const OTHER_RULES: [&str; 3] = ["not", "enum", "const"];
/// Bounds the work on a schema that links to itself.
const DEEPEST: usize = 3;

/// A plain object with the arguments of every alternative. The server still checks what it is sent.
/// Also returns a sentence for the tool's description, if that leaves out a rule.
pub(super) fn portable(original: &Schema) -> (Value, Option<String>) {
    let whole = Value::from(original.clone());
    let mut flat = Flat::default();
    flat.add(&whole, &whole, true, 0);

    let mut schema = original.clone();
    let is_refused = |key: &str| COMBINERS.contains(&key) || OTHER_RULES.contains(&key);
    schema.retain(|key, _| !is_refused(key) && key != "$ref" && key != "required");
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), flat.properties.into());
    if !flat.required.is_empty() {
        schema.insert("required".into(), flat.required.into());
    }
    let mut schema = schema.into();
    add_items(&mut schema);

    let choices = flat.alternatives.join("; or ");
    let has_rule = !choices.is_empty() && !flat.alternatives.contains(&String::new());
    let rule = has_rule.then(|| format!("Give these arguments: {choices}."));
    (schema, rule)
}

#[derive(Default)]
struct Flat {
    properties: Schema,
    required: Vec<Value>,
    /// What each alternative requires.
    alternatives: Vec<String>,
}

impl Flat {
    fn add(&mut self, part: &Value, whole: &Value, always_holds: bool, depth: usize) {
        for (name, property) in part["properties"].as_object().into_iter().flatten() {
            let known = self.properties.entry(name).or_insert(property.clone());
            // Alternatives often differ in one argument's constant, and each must stay possible.
            if known != property && !always_holds && says_type(property) {
                *known = json!({"anyOf": [known.take(), property]});
            }
        }
        let required = list(&part["required"]).iter();
        if always_holds {
            let new = required.filter(|name| !self.required.contains(name));
            self.required.extend(new.cloned().collect::<Vec<_>>());
        } else if part["$ref"].is_null() {
            let names: Vec<_> = required.filter_map(Value::as_str).collect();
            self.alternatives.push(names.join(", "));
        }
        if depth == DEEPEST {
            return;
        }
        let link = part["$ref"]
            .as_str()
            .and_then(|link| link.strip_prefix('#'));
        if let Some(linked) = link.and_then(|path| whole.pointer(path)) {
            self.add(linked, whole, always_holds, depth + 1);
        }
        for key in COMBINERS {
            for inner in list(&part[key]) {
                self.add(inner, whole, always_holds && key == "allOf", depth + 1);
            }
        }
    }
}

fn says_type(property: &Value) -> bool {
    ["type", "const", "enum", "$ref"]
        .iter()
        .any(|key| !property[key].is_null())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// OpenAI refuses an array that does not say what it holds.
fn add_items(schema: &mut Value) {
    let is_array = |kind: &Value| kind == "array";
    if is_array(&schema["type"]) || list(&schema["type"]).iter().any(is_array) {
        schema["items"] = schema.get("items").cloned().unwrap_or(json!({}));
    }
    for (key, value) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(add_items);
            }
            (key, Value::Array(parts)) if COMBINERS.contains(&key) => {
                parts.iter_mut().for_each(add_items)
            }
            ("items" | "additionalProperties", inner) => add_items(inner),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn made_portable(schema: Value) -> (Value, Option<String>) {
        portable(schema.as_object().unwrap())
    }

    #[test]
    fn a_plain_schema_stays_as_it_is() {
        let plain = json!({"type": "object", "properties": {"type": {"type": "string"}}, "required": ["type"]});
        assert_eq!(made_portable(plain.clone()), (plain, None));
    }

    #[test]
    fn every_alternative_can_still_be_called() {
        let (schema, rule) = made_portable(json!({
            "oneOf": [
                {"properties": {"by": {"const": "id"}, "id": {"type": "integer"}}, "required": ["by", "id"]},
                {"$ref": "#/$defs/named"},
            ],
            "allOf": [{"properties": {"tags": {"type": "array"}}, "required": ["tags"]}],
            "$defs": {"named": {"properties": {"by": {"const": "name"}}, "required": ["by"]}},
        }));
        let properties = json!({
            "tags": {"type": "array", "items": {}},
            "by": {"anyOf": [{"const": "id"}, {"const": "name"}]},
            "id": {"type": "integer"},
        });
        assert_eq!(schema["properties"], properties);
        assert_eq!(schema["required"], json!(["tags"]));
        assert!(schema["oneOf"].is_null() && schema["allOf"].is_null());
        assert_eq!(rule.unwrap(), "Give these arguments: by, id; or by.");
    }

    #[test]
    fn a_schema_that_links_to_itself_ends() {
        let (schema, _) = made_portable(json!({"$ref": "#"}));
        assert_eq!(schema, json!({"type": "object", "properties": {}}));
    }
}
