//! Mutations of one value in a JSON document.

use proptest::{
    prelude::*,
    sample::{Index, select},
};
use serde_json::{Value, json};

use super::bytes;

#[derive(Clone, Debug)]
pub struct Edit {
    place: Index,
    action: Action,
}

#[derive(Clone, Debug)]
enum Action {
    Replace(Value),
    CopyFrom(Index),
    /// Edits a string, or the first key of an object.
    EditText(bytes::Edit),
    RemovePart(Index),
}

pub fn edit() -> impl Strategy<Value = Edit> {
    let odd =
        json!([null, true, "", [], {}, [null], {"": null}, 0, -1, 0.5, 1e300, i32::MAX, i64::MIN, i64::MAX, u64::MAX]);
    let action = prop_oneof![
        3 => select(odd.as_array().cloned().unwrap_or_default()).prop_map(Action::Replace),
        1 => any::<Index>().prop_map(Action::CopyFrom),
        3 => bytes::edit().prop_map(Action::EditText),
        1 => any::<Index>().prop_map(Action::RemovePart),
    ];
    (any::<Index>(), action).prop_map(|(place, action)| Edit { place, action })
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        pointers(inner, format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")), all);
    }
    for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
        pointers(inner, format!("{at}/{index}"), all);
    }
    all.push(at);
}

pub fn apply(mut document: Value, edit: &Edit) -> Value {
    let (mut places, before) = (Vec::new(), document.clone());
    pointers(&document, String::new(), &mut places);
    let edited = |text: &str, edit| String::from_utf8_lossy(&bytes::apply(text.into(), edit)).into_owned();
    let value = document.pointer_mut(edit.place.get::<String>(&places)).expect("it was just listed");
    match (&edit.action, value) {
        (Action::Replace(new), value) => *value = new.clone(),
        (Action::CopyFrom(other), value) => *value = json!(before.pointer(other.get::<String>(&places))),
        (Action::EditText(edit), Value::String(text)) => *text = edited(text, edit),
        (Action::EditText(edit), Value::Object(fields)) => {
            let first = fields.keys().next().cloned().and_then(|key| fields.remove_entry(&key));
            fields.extend(first.map(|(key, value)| (edited(&key, edit), value)));
        }
        (Action::RemovePart(part), Value::Array(items)) if !items.is_empty() => {
            _ = items.remove(part.index(items.len()))
        }
        (Action::RemovePart(part), Value::Object(fields)) if !fields.is_empty() => {
            let key = part.get(&Vec::from_iter(fields.keys().cloned())).clone();
            fields.remove(&key);
        }
        _ => {}
    }
    document
}
