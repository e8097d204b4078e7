//! Values as text: what literals, casts, JSON and CSV files share.

use std::net::IpAddr;

use bigdecimal::BigDecimal;

use super::duration::Duration;
use super::number::{self, Number};
use super::{CqlType, calendar, validate, wire};
use crate::Invalid;
use crate::schema::quoted;

/// The wire form of the value of a native type that `text` spells, with no quotes around it.
pub fn parse(cql_type: &CqlType, text: &str) -> Result<Vec<u8>, Invalid> {
    let value = parse_unchecked(cql_type, text)
        .map_err(|Invalid(cure)| Invalid(format!("'{}' is not a valid {cql_type}: {cure}", excerpt(text))))?;
    validate(cql_type, &value)?;
    Ok(value)
}

/// A valid value as text that [`parse`] reads back, with no quotes around it. A container is its CQL literal.
pub fn format(cql_type: &CqlType, value: &[u8]) -> String {
    use CqlType::*;
    if let Some(number) = Number::from_wire(cql_type, value) {
        return number.to_string();
    }
    match cql_type {
        Blob => format!("0x{}", hex::encode(value)),
        _ if value.is_empty() => String::new(),
        Ascii | Text => String::from_utf8_lossy(value).into_owned(),
        Boolean => (value[0] != 0).to_string(),
        Date => calendar::format_date(calendar::date_from_wire(value)),
        Time => calendar::format_time(number::integer(value)),
        Timestamp => calendar::format_timestamp(number::integer(value), ' '),
        Duration => self::Duration::from_wire(value).map(|duration| duration.to_string()).unwrap_or_default(),
        Uuid | TimeUuid => uuid::Uuid::from_slice(value).unwrap_or_default().to_string(),
        Inet => match <[u8; 16]>::try_from(value).map(|octets| IpAddr::from(octets).to_canonical()) {
            Ok(IpAddr::V6(address)) => address.segments().map(|segment| format!("{segment:x}")).join(":"),
            Ok(address) => address.to_string(),
            Err(_) => value.iter().map(u8::to_string).collect::<Vec<_>>().join("."),
        },
        _ => format_container(cql_type, value),
    }
}

/// A valid value as a statement would write it.
pub fn literal(cql_type: &CqlType, value: Option<&[u8]>) -> String {
    use CqlType::*;
    match (cql_type, value) {
        (Ascii | Text | Date | Time | Timestamp | Inet, Some(value)) => string_literal(&format(cql_type, value)),
        (_, Some(value)) if !value.is_empty() || *cql_type == Blob => format(cql_type, value),
        _ => "null".into(),
    }
}

/// Any text as a statement would write it.
pub fn string_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A map of text as a statement would write it.
pub fn map_literal(entries: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> String {
    let entries =
        entries.into_iter().map(|(key, value)| format!("{}: {}", string_literal(key.as_ref()), string_literal(&value)));
    format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
}

/// The start of `text`, for a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

fn parse_unchecked(cql_type: &CqlType, text: &str) -> Result<Vec<u8>, Invalid> {
    use CqlType::*;
    let whole = |len: usize| {
        let (min, max) = (i64::MIN >> (64 - 8 * len), i64::MAX >> (64 - 8 * len));
        let number = text.parse().ok().filter(|number| (min..=max).contains(number));
        let number: i64 = number.ok_or_else(|| Invalid(format!("write a whole number from {min} to {max}")))?;
        Ok(number.to_be_bytes()[8 - len..].to_vec())
    };
    let (value, form) = match cql_type {
        Ascii | Text => return Ok(text.into()),
        Timestamp | Inet if text.is_empty() => return Ok(Vec::new()),
        TinyInt => return whole(1),
        SmallInt => return whole(2),
        Int => return whole(4),
        BigInt | Counter => return whole(8),
        Duration => return text.parse().map(self::Duration::to_wire),
        VarInt | Decimal if text.len() > number::MAX_DIGITS + 16 => return Err(number::too_big()),
        VarInt | Decimal if text.contains('_') => (None, "only digits, with no separators"),
        VarInt => (text.parse().ok().as_ref().map(num_bigint::BigInt::to_signed_bytes_be), "a whole number"),
        Decimal => (text.parse::<BigDecimal>().ok().as_ref().map(number::decimal_to_wire), "a finite number"),
        Float => (text.parse().ok().map(|number: f32| number.to_be_bytes().into()), "a number"),
        Double => (text.parse().ok().map(|number: f64| number.to_be_bytes().into()), "a number"),
        Boolean => (text.to_ascii_lowercase().parse().ok().map(|truth: bool| vec![truth.into()]), "true or false"),
        Blob => {
            let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"));
            (digits.and_then(|digits| hex::decode(digits).ok()), "0x and an even number of hexadecimal digits")
        }
        Uuid | TimeUuid => {
            (uuid::Uuid::try_parse(text).ok().map(Vec::from), "hexadecimal digits in groups of 8-4-4-4-12")
        }
        Inet => {
            let octets = |address: IpAddr| wire::inet(address.to_canonical());
            (text.parse().ok().map(octets), "an IPv4 or IPv6 address")
        }
        Date => {
            let raw = text.parse().ok().map(u32::to_be_bytes);
            (raw.or_else(|| calendar::date_to_wire(calendar::parse_date(text)?)).map(Vec::from), "a day as yyyy-mm-dd")
        }
        Time => {
            let nanos = text.parse().ok().filter(|nanos| (0..calendar::NANOS_PER_DAY).contains(nanos));
            let nanos = nanos.or_else(|| calendar::parse_time(text.trim()));
            (nanos.map(|nanos| nanos.to_be_bytes().into()), "hh:mm:ss[.fffffffff]")
        }
        Timestamp => {
            let millis = text.parse().ok().or_else(|| calendar::parse_timestamp(text));
            (millis.map(|millis| millis.to_be_bytes().into()), "yyyy-mm-dd[ hh:mm[:ss[.fff]]][+hhmm], or milliseconds")
        }
        List { .. } | Set { .. } | Map { .. } | Tuple(_) | User { .. } | Vector { .. } => (None, "it without quotes"),
    };
    value.ok_or_else(|| Invalid(format!("write {form}")))
}

fn format_container(container: &CqlType, value: &[u8]) -> String {
    let mut inside = String::new();
    for (position, (element_type, element)) in wire::elements(container, value).enumerate() {
        inside += match container {
            _ if position == 0 => "",
            CqlType::Map { .. } if position % 2 == 1 => ": ",
            _ => ", ",
        };
        if let CqlType::User { definition, .. } = container {
            inside += &format!("{}: ", quoted(&definition.fields[position].0));
        }
        inside += &literal(element_type, element);
    }
    match container {
        CqlType::List { .. } | CqlType::Vector { .. } => format!("[{inside}]"),
        CqlType::Tuple(_) => format!("({inside})"),
        _ => format!("{{{inside}}}"),
    }
}

#[cfg(test)]
mod tests {
    use super::CqlType::*;
    use super::*;

    #[test]
    fn text_is_read_and_written_as_in_cassandra() {
        for (cql_type, given, shown) in [
            (Timestamp, "2020-01-02T03:04:05.123456+0100", "2020-01-02 02:04:05.123Z"),
            (Timestamp, "2020-02-03 1:2:3 -01:30", "2020-02-03 02:32:03.000Z"),
            (Timestamp, "2020-01-02+01", "2020-01-01 23:00:00.000Z"),
            (Timestamp, "2020-01-02 03:04 UTC", "2020-01-02 03:04:00.000Z"),
            (Timestamp, "-1", "1969-12-31 23:59:59.999Z"),
            (Timestamp, "9223372036854775807", "+292278994-08-17 07:12:55.807Z"),
            (Date, "0", "-5877641-06-23"),
            (Date, "4294967295", "+5881580-07-11"),
            (Date, "-0001-01-01", "-0001-01-01"),
            (Time, "1:2:3.5", "01:02:03.500000000"),
            (Time, "5", "00:00:00.000000005"),
            (Duration, "14MO1w3d5µs", "1y2mo10d5us"),
            (Duration, "-P0001-02-03T04:05:06", "-1y2mo3d4h5m6s"),
            (Duration, "P1MT1M", "1mo1m"),
            (Inet, "::1", "0:0:0:0:0:0:0:1"),
            (Inet, "::ffff:1.2.3.4", "1.2.3.4"),
            (Decimal, "1.50e10", "1.50E+10"),
            (Decimal, "-0.0000001", "-1E-7"),
            (Decimal, "0.00", "0.00"),
            (Double, "1e-5", "1.0E-5"),
            (Double, "-Infinity", "-Infinity"),
            (Float, "12345678", "1.2345678E7"),
            (Float, "3", "3.0"),
            (TinyInt, "-128", "-128"),
            (Boolean, "TRUE", "true"),
        ] {
            let value = parse(&cql_type, given).unwrap();
            assert_eq!(format(&cql_type, &value), shown);
            assert_eq!(parse(&cql_type, shown).unwrap(), value, "{shown}");
        }
    }

    #[test]
    fn text_that_spells_no_value_is_refused() {
        let long = "9".repeat(number::MAX_DIGITS + 5);
        for (cql_type, text) in [
            (Timestamp, "2020-1-2"),
            (Timestamp, "2020-01-02 03:04 Atlantis"),
            (Date, "2021-02-29"),
            (Time, "01:02"),
            (Time, "24:00:00"),
            (Duration, "1h1d"),
            (Duration, "9999999999d"),
            (TinyInt, "128"),
            (Decimal, "NaN"),
            (Decimal, "1e999999999999"),
            (VarInt, &long),
            (Ascii, "é"),
            (Blob, "0xa"),
            (TimeUuid, "00000000-0000-4000-8000-000000000000"),
        ] {
            assert!(parse(&cql_type, text).is_err(), "{cql_type} {text}");
        }
    }
}
