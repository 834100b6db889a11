//! docs/api.md, from the CRDs' schemas.

use serde_json::Value;

pub fn page(crds: &[Value]) -> String {
    let mut page = format!(
        "# API reference\n\nBoth kinds are `{}/v1`. A name starts with a letter, has no dot, and has at most {} characters.\n",
        larder_api::GROUP,
        larder_api::names::MAX_NAME
    );
    for crd in crds {
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        page += &format!("\n## {}\n\n{}\n", text(&crd["spec"]["names"]["kind"]), text(&schema["description"]));
        for part in ["spec", "status"] {
            page += "\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n";
            rows(part, &schema["properties"][part], &mut page);
        }
    }
    page
}

fn rows(parent: &str, schema: &Value, page: &mut String) {
    let mut fields: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
    fields.sort_by_key(|(name, _)| *name);
    for (name, field) in fields {
        let required = schema["required"].as_array().is_some_and(|required| required.iter().any(|it| it == name));
        let default = match &field["default"] {
            Value::Null if required && parent.starts_with("spec") => "required".into(),
            Value::Null => String::new(),
            value => format!("`{}`", text(value)),
        };
        let path = format!("{parent}.{name}");
        *page += &format!("| `{path}` | {} | {default} | {} |\n", kind(field), text(&field["description"]));
        match field.get("items") {
            Some(items) => rows(&format!("{path}[]"), items, page),
            None => rows(&path, field, page),
        }
    }
}

fn kind(field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        let choices = choices.iter().filter(|choice| !choice.is_null());
        return choices.map(|choice| format!("`{}`", text(choice))).collect::<Vec<_>>().join(", ");
    }
    let number = |name| field[name].as_f64();
    match (field["type"].as_str(), number("minimum").zip(number("maximum"))) {
        (None, _) => "quantity".into(),
        (_, Some((least, most))) => format!("{least} to {most}"),
        _ if field.get("additionalProperties").is_some() => {
            number("maxProperties").map_or("map".into(), |most| format!("map of up to {most}"))
        }
        (Some(kind), _) => kind.into(),
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), |text| text.replace('\n', " "))
}
