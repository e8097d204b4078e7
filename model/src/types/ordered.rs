//! The ordered form of a value: bytes whose `memcmp` order is Cassandra's order for the type.
//!
//! Clustering keys, the paths of set and map cells, and index terms are in this form. No value's form is a prefix of
//! another's, so they can be concatenated, and inverting every byte reverses the order. The first byte is `3E` for a
//! null inside a tuple, `3F` for an empty value of a type that is not a string, and otherwise `40`, followed by:
//!
//! | Type | Then |
//! |---|---|
//! | strings, blob, inet, duration | the bytes, with `00` written as `00 FF`, then `00 00` |
//! | integers, timestamp | big-endian, sign bit flipped |
//! | float, double | the bits, all flipped if negative, else the sign bit flipped; all NaNs are one, the greatest |
//! | uuid | the version, then the time if that is 1, then the rest; a timeuuid's last bytes compare as signed |
//! | varint | its length (4), negated if it is negative, sign bit flipped; then its shortest wire form |
//! | decimal | its sign; the exponent (8) and digits of `0.digits * 10^exponent`, then `00`, inverted if negative |
//! | containers | the elements, without trailing nulls, then `38` |

use std::borrow::Cow;
use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};

use super::{CqlType, wire};

const END: u8 = 0x38;
const NULL: u8 = 0x3e;
const EMPTY: u8 = 0x3f;
const VALUE: u8 = 0x40;

/// Appends the ordered form of a valid `value`.
pub fn encode(cql_type: &CqlType, value: &[u8], out: &mut Vec<u8>) {
    use CqlType::*;
    if value.is_empty() && !matches!(cql_type, Ascii | Text | Blob) {
        return out.push(EMPTY);
    }
    out.push(VALUE);
    let start = out.len();
    match cql_type {
        Ascii | Text | Blob | Inet | Duration => escape(value, out),
        Boolean => out.push(u8::from(value[0] != 0)),
        Date | Time => out.extend_from_slice(value),
        Float if value.try_into().is_ok_and(|bits| f32::from_be_bytes(bits).is_nan()) => {
            out.extend_from_slice(&[0xff, 0xc0, 0, 0]);
        }
        Double if value.try_into().is_ok_and(|bits| f64::from_be_bytes(bits).is_nan()) => {
            out.extend_from_slice(&[0xff, 0xf8, 0, 0, 0, 0, 0, 0]);
        }
        TinyInt | SmallInt | Int | BigInt | Counter | Timestamp | Float | Double => {
            out.extend_from_slice(value);
            let negative_float = matches!(cql_type, Float | Double) && value[0] >= 0x80;
            if negative_float { invert(&mut out[start..]) } else { out[start] ^= 0x80 }
        }
        Uuid | TimeUuid => {
            out.push(value[6] >> 4);
            out.extend(high_byte_order(value[6] >> 4).map(|at| value[at]));
            out.extend(value[8..].iter().map(|byte| byte ^ low_byte_mask(cql_type)));
        }
        VarInt => {
            let padding = value.windows(2).take_while(|pair| pair[0] == ((pair[1] as i8) >> 7) as u8).count();
            let len = (value.len() - padding) as i32;
            out.extend_from_slice(&(if value[0] >= 0x80 { -len } else { len } ^ i32::MIN).to_be_bytes());
            out.extend_from_slice(&value[padding..]);
        }
        Decimal => encode_decimal(value, out),
        List { .. } | Set { .. } | Map { .. } | Tuple(_) | User { .. } | Vector { .. } => {
            let mut end = start;
            for (element_type, element) in wire::elements(cql_type, value) {
                let Some(element) = element else {
                    out.push(NULL);
                    continue;
                };
                encode(element_type, element, out);
                end = out.len();
            }
            out.truncate(end);
            out.push(END);
        }
    }
}

/// Appends the wire form of the value that `bytes` begin with, and returns the bytes after it.
#[inline]
pub fn decode<'a>(cql_type: &CqlType, bytes: &'a [u8], inverted: bool, out: &mut Vec<u8>) -> &'a [u8] {
    let mut reader = Reader::new(bytes, inverted);
    reader.value(cql_type, out);
    reader.rest
}

/// Whether [`decode`] can give back an equal value that a user would tell from the original, as `1.5` for `1.50`.
pub fn is_lossy(cql_type: &CqlType) -> bool {
    cql_type.any(&|inner| *inner == CqlType::Decimal)
}

pub fn compare(cql_type: &CqlType, left: &[u8], right: &[u8]) -> Ordering {
    let mut both = Vec::with_capacity(left.len() + right.len() + 16);
    encode(cql_type, left, &mut both);
    let middle = both.len();
    encode(cql_type, right, &mut both);
    both[..middle].cmp(&both[middle..])
}

/// What the ordered form of every string that starts with `prefix` starts with.
pub fn string_prefix(prefix: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    encode(&CqlType::Blob, prefix, &mut out);
    out.truncate(out.len() - 2);
    out
}

/// The string whose ordered form `bytes` begin with.
#[inline]
pub fn string(bytes: &[u8]) -> Cow<'_, [u8]> {
    let zero = bytes[1..].iter().position(|&byte| byte == 0).expect("a string has an end") + 1;
    if bytes[zero + 1] == 0 {
        return bytes[1..zero].into();
    }
    let mut string = Vec::new();
    Reader::new(&bytes[1..], false).unescape(&mut string);
    string.into()
}

#[inline]
pub(crate) fn escape(bytes: &[u8], out: &mut Vec<u8>) {
    for run in bytes.split_inclusive(|&byte| byte == 0) {
        out.extend_from_slice(run);
        if run.ends_with(&[0]) {
            out.push(0xff);
        }
    }
    out.extend_from_slice(&[0, 0]);
}

fn encode_decimal(value: &[u8], out: &mut Vec<u8>) {
    let (scale, unscaled) = value.split_first_chunk().expect("a decimal begins with its scale");
    let unscaled = BigInt::from_signed_bytes_be(unscaled);
    out.push(match unscaled.sign() {
        Sign::Minus => 0,
        Sign::NoSign => return out.push(1),
        Sign::Plus => 2,
    });
    let start = out.len();
    let digits = unscaled.magnitude().to_string();
    let exponent = digits.len() as i64 - i64::from(i32::from_be_bytes(*scale));
    out.extend_from_slice(&(exponent ^ i64::MIN).to_be_bytes());
    out.extend_from_slice(digits.trim_end_matches('0').as_bytes());
    out.push(0);
    if unscaled.sign() == Sign::Minus {
        invert(&mut out[start..]);
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

fn high_byte_order(uuid_version: u8) -> [usize; 8] {
    if uuid_version == 1 { [6, 7, 4, 5, 0, 1, 2, 3] } else { [0, 1, 2, 3, 4, 5, 6, 7] }
}

fn low_byte_mask(uuid_type: &CqlType) -> u8 {
    if *uuid_type == CqlType::TimeUuid { 0x80 } else { 0 }
}

pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    mask: u8,
}

impl<'a> Reader<'a> {
    pub fn new(rest: &'a [u8], inverted: bool) -> Self {
        Self { rest, mask: if inverted { 0xff } else { 0 } }
    }

    fn value(&mut self, cql_type: &CqlType, out: &mut Vec<u8>) {
        use CqlType::*;
        if self.byte() == EMPTY {
            return;
        }
        let start = out.len();
        let mut signed = |len, out: &mut Vec<u8>| {
            self.copy(len, out);
            let negative_float = matches!(cql_type, Float | Double) && out[start] < 0x80;
            if negative_float { invert(&mut out[start..]) } else { out[start] ^= 0x80 }
        };
        match cql_type {
            TinyInt => signed(1, out),
            SmallInt => signed(2, out),
            Int | Float => signed(4, out),
            BigInt | Counter | Timestamp | Double => signed(8, out),
            Ascii | Text | Blob | Inet | Duration => self.unescape(out),
            Boolean => self.copy(1, out),
            Date => self.copy(4, out),
            Time => self.copy(8, out),
            Uuid | TimeUuid => {
                out.extend_from_slice(&[0; 8]);
                high_byte_order(self.byte()).into_iter().for_each(|at| out[start + at] = self.byte());
                out.extend(self.array::<8>().map(|byte| byte ^ low_byte_mask(cql_type)));
            }
            VarInt => {
                let len = i32::from_be_bytes(self.array()) ^ i32::MIN;
                self.copy(len.unsigned_abs() as usize, out);
            }
            Decimal => self.decimal(out),
            List { .. } | Set { .. } => wire::put_counted(out, |out| self.elements(cql_type, out)),
            Map { .. } => wire::put_counted(out, |out| self.elements(cql_type, out) / 2),
            Tuple(_) | User { .. } | Vector { .. } => {
                let missing = (self.elements(cql_type, out)..).map_while(|at| cql_type.element_type(at));
                missing.for_each(|_| wire::put(out, None));
            }
        }
    }

    /// Appends a container's elements and counts them.
    fn elements(&mut self, container: &CqlType, out: &mut Vec<u8>) -> usize {
        for position in 0.. {
            match (self.rest[0] ^ self.mask, container.element_type(position)) {
                (END, _) | (_, None) => {
                    self.byte();
                    return position;
                }
                (NULL, _) => {
                    self.byte();
                    wire::put(out, None);
                }
                (_, Some(element_type)) if matches!(container, CqlType::Vector { .. }) => {
                    let mut element = Vec::new();
                    self.value(element_type, &mut element);
                    wire::put_vector_element(out, element_type, &element);
                }
                (_, Some(element_type)) => wire::put_with(out, |out| self.value(element_type, out)),
            }
        }
        unreachable!("a container ends")
    }

    fn decimal(&mut self, out: &mut Vec<u8>) {
        let (sign, mask) = match self.byte() {
            0 => (Sign::Minus, 0xff),
            1 => return out.extend_from_slice(&[0; 5]),
            _ => (Sign::Plus, 0),
        };
        let exponent = i64::from_be_bytes(self.array().map(|byte| byte ^ mask)) ^ i64::MIN;
        let digits: Vec<u8> = std::iter::from_fn(|| (self.byte() ^ mask).checked_sub(b'0')).collect();
        let unscaled = BigInt::from_radix_be(sign, &digits, 10).expect("decimal digits");
        out.extend_from_slice(&((digits.len() as i64 - exponent) as i32).to_be_bytes());
        out.extend_from_slice(&unscaled.to_signed_bytes_be());
    }

    pub fn unescape(&mut self, out: &mut Vec<u8>) {
        loop {
            self.copy(self.rest.iter().position(|&byte| byte == self.mask).expect("a string has an end"), out);
            if self.array::<2>()[1] == 0 {
                return;
            }
            out.push(0);
        }
    }

    #[inline]
    fn copy(&mut self, len: usize, out: &mut Vec<u8>) {
        out.extend(self.rest.split_off(..len).expect("truncated value").iter().map(|byte| byte ^ self.mask));
    }

    fn array<const N: usize>(&mut self) -> [u8; N] {
        crate::varint::take_array(&mut self.rest).map(|byte| byte ^ self.mask)
    }

    fn byte(&mut self) -> u8 {
        self.array::<1>()[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that the values rise in both directions' forms, and that each comes back unchanged.
    fn assert_rising(cql_type: &CqlType, values: impl IntoIterator<Item = Vec<u8>>) {
        let mut previous = Vec::new();
        for value in values {
            let mut form = Vec::new();
            encode(cql_type, &value, &mut form);
            assert!(previous < form && (previous.is_empty() || !form.starts_with(&previous)), "{cql_type}: {value:?}");
            previous = form.clone();
            for inverted in [false, true] {
                let mut back = Vec::new();
                assert_eq!(decode(cql_type, &[&form[..], b"!"].concat(), inverted, &mut back), b"!");
                assert_eq!(back, value, "{cql_type}");
                invert(&mut form);
            }
        }
    }

    fn decimal(unscaled: i64, scale: i32) -> Vec<u8> {
        [scale.to_be_bytes().to_vec(), BigInt::from(unscaled).to_signed_bytes_be()].concat()
    }

    #[test]
    fn numbers_sort_by_value_after_the_empty_value() {
        let ints = [i32::MIN, -1, 0, 256].map(|n| n.to_be_bytes().to_vec());
        assert_rising(&CqlType::Int, [Vec::new()].into_iter().chain(ints));
        let doubles = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-9, f64::INFINITY, f64::NAN];
        assert_rising(&CqlType::Double, doubles.map(|n| n.to_be_bytes().to_vec()));
        assert_rising(
            &CqlType::VarInt,
            [-70000, -129, -128, -1, 0, 127, 128].map(|n| BigInt::from(n).to_signed_bytes_be()),
        );
        let decimals = [(-1, -2), (-15, 1), (-1, 0), (-5, 3), (0, 0), (5, 3), (1, 0), (105, 2), (11, 1), (1, -2)];
        assert_rising(&CqlType::Decimal, decimals.map(|(unscaled, scale)| decimal(unscaled, scale)));
        assert!(compare(&CqlType::Decimal, &decimal(150, 2), &decimal(15, 1)).is_eq());
        assert!(compare(&CqlType::VarInt, &[0xff, 0xff, 0x80], &[0x80]).is_eq());
    }

    #[test]
    fn every_nan_is_the_same_and_greater_than_infinity() {
        assert!(compare(&CqlType::Float, &(-f32::NAN).to_be_bytes(), &f32::INFINITY.to_be_bytes()).is_gt());
        assert!(compare(&CqlType::Float, &(-f32::NAN).to_be_bytes(), &f32::NAN.to_be_bytes()).is_eq());
        assert!(compare(&CqlType::Double, &(-f64::NAN).to_be_bytes(), &f64::INFINITY.to_be_bytes()).is_gt());
    }

    #[test]
    fn strings_and_uuids_sort_as_in_cassandra() {
        assert_rising(&CqlType::Blob, [&b""[..], b"\0", b"\0\0", b"\0\xff", b"a", b"a\0", b"ab"].map(<[u8]>::to_vec));
        let [late_low, late_high, random] = [
            "00000000-0001-1000-7f00-000000000000",
            "00000000-0001-1000-8000-000000000000",
            "00000000-0000-4000-8000-000000000000",
        ];
        let early = "ffffffff-0000-1000-8000-000000000000";
        let bytes = |text| uuid::Uuid::parse_str(text).unwrap().as_bytes().to_vec();
        assert_rising(&CqlType::Uuid, [early, late_low, late_high, random].map(bytes));
        assert_rising(&CqlType::TimeUuid, [early, late_high, late_low].map(bytes));
    }

    #[test]
    fn containers_sort_element_by_element() {
        let tuple = |elements: [Option<&[u8]>; 2]| {
            let mut out = Vec::new();
            elements.into_iter().for_each(|element| wire::put(&mut out, element));
            out
        };
        let rising =
            [[None, None], [None, Some(&b"z"[..])], [Some(b""), None], [Some(b"a"), None], [Some(b"a"), Some(b"")]];
        assert_rising(&CqlType::Tuple([CqlType::Text, CqlType::Text].into()), rising.map(tuple));
        let list = |elements: &[u8]| {
            let mut out = Vec::new();
            wire::put_collection(&mut out, elements, |out, element| wire::put(out, Some(&[*element])));
            out
        };
        assert_rising(&CqlType::list(CqlType::TinyInt), [&[][..], &[0xff], &[1], &[1, 0], &[2]].map(list));
        let vector = CqlType::Vector { element: CqlType::Text.into(), dimension: 2 };
        assert_rising(&vector, [b"\x01a\x01z".to_vec(), b"\x02ab\x00".to_vec()]);
    }
}
