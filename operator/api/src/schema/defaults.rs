use serde_json::Value;

/// Drops each null that the schema does not allow, and then fills in the defaults, as the API server does.
pub fn apply_defaults(schema: &Value, value: &mut Value) {
    let schema_of = |name: &str| schema["properties"].get(name).or(schema.get("additionalProperties"));
    match value {
        Value::Object(fields) => {
            fields.retain(|name, value| !value.is_null() || schema_of(name).is_none_or(|it| it["nullable"] == true));
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = field.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, value) in fields {
                if let Some(field) = schema_of(name) {
                    apply_defaults(field, value);
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| apply_defaults(&schema["items"], item)),
        _ => {}
    }
}
