//! The functions that hide a value.

use gyre_model::types::{assemble, check_size, number, text};
use gyre_model::{CqlType, Invalid};

use super::function::{Arguments, Outcome};

/// The value that `mask_default` shows for any of this type.
pub fn default(cql_type: &CqlType) -> Result<Vec<u8>, Invalid> {
    use CqlType::*;
    let spelling = match cql_type {
        List { .. } | Set { .. } | Map { .. } => return Ok(vec![0; 4]),
        Tuple(_) | User { .. } | Vector { .. } => {
            let (mut elements, mut bytes) = (Vec::new(), 0);
            for element_type in (0..).map_while(|position| cql_type.element_type(position)) {
                let element = default(element_type)?;
                bytes += element.len() + size_of::<Vec<u8>>();
                check_size(bytes)?;
                elements.push(Some(element));
            }
            return assemble(cql_type, &elements);
        }
        Ascii | Text => "****",
        Blob => "0x",
        Boolean => "false",
        Date => "1970-01-01",
        Duration => "0s",
        Inet => "0.0.0.0",
        Uuid => "00000000-0000-0000-0000-000000000000",
        TimeUuid => "13814000-1dd2-11b2-8080-808080808080",
        _ => "0",
    };
    text::parse(cql_type, spelling)
}

/// Pads over the middle of a text if `inner`, and otherwise over its two ends.
pub(super) fn partly(arguments: &Arguments<'_>, inner: bool) -> Outcome {
    let padding = arguments.get(3).filter(|padding| !padding.is_empty()).map_or("*".into(), |_| arguments.text(3));
    if padding.chars().count() != 1 || (*arguments.result == CqlType::Ascii && !padding.is_ascii()) {
        return Err(Invalid(format!("the padding must be one character of type {}", arguments.result)));
    }
    let (text, mut masked) = (arguments.text(0), String::new());
    let middle = number::integer(arguments.value(1))..text.chars().count() as i64 - number::integer(arguments.value(2));
    for (character, position) in text.chars().zip(0..) {
        if middle.contains(&position) == inner { masked.push_str(&padding) } else { masked.push(character) }
    }
    Ok(Some(masked.into()))
}
