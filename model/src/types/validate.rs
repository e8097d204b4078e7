//! The check that every value from a client passes before anything else looks at it.

use std::borrow::Cow;

use super::duration::Duration;
use super::{CqlType, number, ordered, wire};
use crate::Invalid;

/// The longest value, in wire form. A collection counts as one value.
pub const MAX_VALUE_BYTES: usize = 16 << 20;

/// Checks that `value` is the wire form of a `cql_type`, and gives it back with every set and map in it sorted and
/// free of repeats. As in Cassandra, most types take the empty value, which is not null.
#[inline]
pub fn validate<'a>(cql_type: &CqlType, value: &'a [u8]) -> Result<Cow<'a, [u8]>, Invalid> {
    use CqlType::*;
    check_size(value.len())?;
    let lengths: &[usize] = match cql_type {
        Blob => return Ok(value.into()),
        Text | Ascii if value.is_ascii() => return Ok(value.into()),
        Text if str::from_utf8(value).is_ok() => return Ok(value.into()),
        Text => return Err(Invalid("the text is not valid UTF-8".into())),
        Ascii => return Err(Invalid("it has characters outside US-ASCII: use the type text for those".into())),
        Boolean => &[1, 0],
        TinyInt => &[1],
        SmallInt => &[2],
        Int | Float => &[4, 0],
        Date => &[4],
        BigInt | Counter | Double | Timestamp => &[8, 0],
        Time => &[8],
        TimeUuid if value.len() == 16 && value[6] >> 4 != 1 => {
            return Err(Invalid(format!("a timeuuid is a UUID of version 1, and this has version {}", value[6] >> 4)));
        }
        Uuid | TimeUuid => &[16, 0],
        Inet => &[4, 16, 0],
        VarInt | Decimal => return number::check_big(cql_type, value).map(|()| value.into()),
        Duration => return self::Duration::from_wire(value).map(|_| value.into()),
        List { .. } | Set { .. } | Map { .. } | Tuple(_) | User { .. } | Vector { .. } => {
            return container(cql_type, value);
        }
    };
    if lengths.contains(&value.len()) { Ok(value.into()) } else { Err(wrong_length(cql_type, lengths[0], value)) }
}

/// Refuses a value of this many bytes if it is beyond [`MAX_VALUE_BYTES`].
#[inline]
pub fn check_size(bytes: usize) -> Result<(), Invalid> {
    if bytes > MAX_VALUE_BYTES {
        return Err(Invalid(format!(
            "the value is {bytes} bytes long, and the limit is {MAX_VALUE_BYTES}: split it over several rows"
        )));
    }
    Ok(())
}

/// The container with these valid elements, a map's keys and values in turn. A set or map is sorted, and of equal
/// elements or keys the first spelling and the last value stand.
pub fn assemble(container: &CqlType, elements: &[Option<impl AsRef<[u8]>>]) -> Result<Vec<u8>, Invalid> {
    fn bytes(element: &Option<impl AsRef<[u8]>>) -> Option<&[u8]> {
        element.as_ref().map(AsRef::as_ref)
    }
    if !matches!(container, CqlType::Tuple(_) | CqlType::User { .. }) && elements.iter().any(Option::is_none) {
        return Err(Invalid(format!("null is not allowed inside a {container}")));
    }
    let mut out = Vec::new();
    match container {
        CqlType::List { .. } => wire::put_collection(&mut out, elements, |out, item| wire::put(out, bytes(item))),
        CqlType::Set { element: key_type, .. } | CqlType::Map { key: key_type, .. } => {
            let width = if matches!(container, CqlType::Map { .. }) { 2 } else { 1 };
            let mut entries = Vec::with_capacity(elements.len() / width);
            for entry in elements.chunks(width) {
                let mut order = Vec::new();
                ordered::encode(key_type, bytes(&entry[0]).unwrap_or_default(), &mut order);
                entries.push((order, entry));
            }
            entries.sort_by(|left, right| left.0.cmp(&right.0));
            wire::put_collection(&mut out, entries.chunk_by(|left, right| left.0 == right.0), |out, equal| {
                wire::put(out, bytes(&equal[0].1[0]));
                equal[equal.len() - 1].1[1..].iter().for_each(|value| wire::put(out, bytes(value)));
            });
        }
        CqlType::Vector { element: element_type, dimension } => {
            if elements.len() != *dimension as usize {
                return Err(Invalid(format!("a {container} has {dimension} elements, not {}", elements.len())));
            }
            for element in elements.iter().filter_map(bytes) {
                if let Some(len) = wire::fixed_len(element_type).filter(|&len| len != element.len()) {
                    return Err(wrong_length(element_type, len, element));
                }
                wire::put_vector_element(&mut out, element_type, element);
            }
        }
        _ => elements.iter().for_each(|element| wire::put(&mut out, bytes(element))),
    }
    check_size(out.len())?;
    Ok(out)
}

fn container<'a>(cql_type: &CqlType, value: &'a [u8]) -> Result<Cow<'a, [u8]>, Invalid> {
    let rebuilt = cql_type.any(&|inner| inner.key_type().is_some());
    let nullable = matches!(cql_type, CqlType::Tuple(_) | CqlType::User { .. });
    let (mut elements, mut kept, mut count) = (wire::elements(cql_type, value), Vec::new(), 0);
    for (element_type, element) in &mut elements {
        if element.is_none() && !nullable {
            return Err(Invalid(format!("null is not allowed inside a {cql_type}")));
        }
        let element = element.map(|element| validate(element_type, element)).transpose()?;
        kept.extend(rebuilt.then_some(element));
        count += 1;
    }
    let stated = value.first_chunk().map(|count| i64::from(i32::from_be_bytes(*count)));
    let expected = match cql_type {
        CqlType::List { .. } | CqlType::Set { .. } => stated,
        CqlType::Map { .. } => stated.map(|entries| 2 * entries),
        CqlType::Vector { dimension, .. } => Some(i64::from(*dimension)),
        _ => Some(count),
    };
    if expected != Some(count) || !elements.rest().is_empty() {
        return Err(Invalid(format!("the lengths in these {} bytes do not add up to a {cql_type}", value.len())));
    }
    Ok(if rebuilt { assemble(cql_type, &kept)?.into() } else { value.into() })
}

#[cold]
fn wrong_length(cql_type: &CqlType, expected: usize, value: &[u8]) -> Invalid {
    Invalid(format!("a value of type {cql_type} has {expected} bytes, not {}", value.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::types::{json, text};

    fn collection(count: i32, elements: &[&[u8]]) -> Vec<u8> {
        let mut out = count.to_be_bytes().to_vec();
        elements.iter().for_each(|element| wire::put(&mut out, Some(element)));
        out
    }

    #[test]
    fn sets_and_maps_are_sorted_at_any_depth() {
        let set = CqlType::set(CqlType::TinyInt);
        let (given, sorted) = (collection(3, &[&[2], &[0xff], &[2]]), collection(2, &[&[0xff], &[2]]));
        assert_eq!(validate(&set, &given).unwrap(), sorted);
        assert_eq!(validate(&CqlType::list(set), &collection(1, &[&given])).unwrap(), collection(1, &[&sorted]));
        let map = CqlType::map(CqlType::Text, CqlType::Text);
        let given = collection(3, &[b"b", b"old", b"a", b"", b"b", b"new"]);
        assert_eq!(validate(&map, &given).unwrap(), collection(2, &[b"a", b"", b"b", b"new"]));
    }

    #[test]
    fn lengths_and_counts_must_add_up() {
        let list = CqlType::list(CqlType::Blob);
        let trailing = [collection(1, &[b"a"]), vec![0]].concat();
        let null = [&1i32.to_be_bytes()[..], &(-1i32).to_be_bytes()].concat();
        for bad in [vec![], collection(i32::MAX, &[b"a"]), collection(-1, &[]), trailing, null] {
            assert!(validate(&list, &bad).is_err(), "{bad:?}");
        }
        assert!(validate(&CqlType::Int, &[]).is_ok() && validate(&CqlType::SmallInt, &[]).is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whatever_passes_can_be_ordered_and_shown(
            bytes in prop::collection::vec(prop_oneof![Just(0u8), Just(0xff), 0..9u8, any::<u8>()], 0..17),
        ) {
            for (_, native) in CqlType::NATIVE {
                let vector = CqlType::Vector { element: native.clone().into(), dimension: 2 };
                let tuple = CqlType::Tuple([native.clone(), native.clone()].into());
                for cql_type in [CqlType::set(native.clone()), vector, tuple, native] {
                    if let Ok(value) = validate(&cql_type, &bytes) {
                        prop_assert!(ordered::compare(&cql_type, &value, &value).is_eq());
                        prop_assert!(!text::literal(&cql_type, Some(&value)).is_empty());
                        let mut shown = String::new();
                        json::write(&cql_type, Some(&value), &mut shown);
                        prop_assert!(serde_json::from_str::<&serde_json::value::RawValue>(&shown).is_ok(), "{shown}");
                    }
                }
            }
        }
    }
}
