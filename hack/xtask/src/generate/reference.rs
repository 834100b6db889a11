//! docs/api.md, from the CRDs' schemas.

use serde_json::Value;

pub fn page(crds: &[Value]) -> String {
    let mut page = format!(
        "# API reference\n\nAll kinds are `{}/v1`. [Validation](validation.md) has the limits and further rules.\n",
        larder_api::GROUP
    );
    for crd in crds {
        let stored_status = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
        for version in crd["spec"]["versions"].as_array().into_iter().flatten() {
            let (mut schema, mut title) =
                (version["schema"]["openAPIV3Schema"].clone(), text(&crd["spec"]["names"]["kind"]));
            if version["storage"] != true {
                title += &format!(" {}", text(&version["name"]));
                // Only the status fields that differ.
                let fields = schema["properties"]["status"]["properties"].as_object_mut();
                fields.into_iter().for_each(|it| it.retain(|name, _| stored_status["properties"][name].is_null()));
            }
            page += &format!("\n## {title}\n\n{}\n", text(&schema["description"]));
            for part in ["spec", "status"] {
                page += "\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n";
                rows(part, &schema["properties"][part], &mut page);
            }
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
