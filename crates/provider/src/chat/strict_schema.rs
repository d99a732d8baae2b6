//! Rewrites a tool's schema into the part of JSON Schema that Moonshot takes.

use serde_json::{Map, Value, json};

pub(super) fn rewrite(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else {
        return;
    };
    if fields.contains_key("$ref") {
        return fields.retain(|key, _| key == "$ref");
    }
    if let Some(choices) = fields.shift_remove("oneOf") {
        fields.entry("anyOf").or_insert(choices);
    }
    if fields.contains_key("anyOf") {
        move_type_into_choices(fields);
    } else if !fields.contains_key("type") {
        fields.insert("type".into(), implied_type(fields).into());
    }
    if fields.get("type").is_some_and(|kind| kind == "object") {
        fields.entry("required").or_insert(json!([]));
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("properties" | "$defs", Value::Object(named)) => named.values_mut().for_each(rewrite),
            ("anyOf", Value::Array(choices)) => choices.iter_mut().for_each(rewrite),
            ("items" | "additionalProperties", inner) => rewrite(inner),
            _ => {}
        }
    }
}

fn move_type_into_choices(fields: &mut Map<String, Value>) {
    let Some(kind) = fields.shift_remove("type") else {
        return;
    };
    let choices = fields["anyOf"].as_array_mut().into_iter().flatten();
    for choice in choices.filter_map(Value::as_object_mut) {
        choice.entry("type").or_insert(kind.clone());
    }
}

fn implied_type(fields: &Map<String, Value>) -> &'static str {
    let example = fields.get("const").or(fields.get("default"));
    match fields.get("enum").map(|values| &values[0]).or(example) {
        _ if fields.contains_key("properties") => "object",
        _ if fields.contains_key("items") => "array",
        Some(Value::Number(_)) => "number",
        Some(Value::Bool(_)) => "boolean",
        _ => "string",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mends_what_moonshot_refuses() {
        let mut schema = json!({"type": "object", "properties": {
            "untyped": {"enum": [1, 2]},
            "choice": {"type": "string", "oneOf": [{"enum": ["a"]}, {"type": "null"}]},
            "linked": {"$ref": "#/$defs/x", "description": "beside a link"},
        }});
        rewrite(&mut schema);
        let wanted = json!({"type": "object", "required": [], "properties": {
            "untyped": {"enum": [1, 2], "type": "number"},
            "choice": {"anyOf": [{"enum": ["a"], "type": "string"}, {"type": "null"}]},
            "linked": {"$ref": "#/$defs/x"},
        }});
        assert_eq!(schema, wanted);
    }
}
