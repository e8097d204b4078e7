//! The values bound to a statement, left as they came in the frame.

use bytes::Bytes;
use gyre_model::types::wire;
use smallvec::SmallVec;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// In wire form, and not yet checked against any type.
    Set(&'a [u8]),
    Null,
    /// Leave the column as it is.
    Unset,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values {
    /// `len` values, each after its name if they are `named`. Their lengths have been checked.
    pub(crate) encoded: Bytes,
    pub(crate) len: u16,
    pub(crate) named: bool,
}

impl Values {
    /// A value for each of a statement's markers, given the markers' names: by name if the client sent names, and
    /// otherwise in order.
    pub fn bind<'n>(
        &self,
        markers: impl ExactSizeIterator<Item = &'n str>,
    ) -> Result<SmallVec<[Value<'_>; 16]>, Error> {
        if self.named {
            let mut given: Vec<_> = self.entries().collect();
            given.sort_by_key(|(name, _)| *name);
            let value_of = |marker: &str| match given.binary_search_by_key(&marker.as_bytes(), |(name, _)| name) {
                Ok(position) => Ok(given[position].1),
                Err(_) => Err(Error::Invalid(format!("No value was given for the bind marker named {marker}"))),
            };
            markers.map(value_of).collect()
        } else if markers.len() == usize::from(self.len) {
            Ok(self.iter().collect())
        } else {
            let (wanted, given) = (markers.len(), self.len);
            Err(Error::Invalid(format!("The statement has {wanted} bind markers, but {given} values were given")))
        }
    }

    /// In the order in which they were sent.
    pub fn iter(&self) -> impl Iterator<Item = Value<'_>> {
        self.entries().map(|(_, value)| value)
    }

    #[inline]
    fn entries(&self) -> impl Iterator<Item = (&[u8], Value<'_>)> {
        let mut rest = &self.encoded[..];
        (0..self.len).map(move |_| take_entry(&mut rest, self.named).expect("lengths were checked"))
    }
}

/// Takes a value and its name, if it has one. `None` if the bytes end early or a length is not valid.
#[inline]
pub(crate) fn take_entry<'a>(rest: &mut &'a [u8], named: bool) -> Option<(&'a [u8], Value<'a>)> {
    let name_len = if named { u16::from_be_bytes(*rest.split_off(..2)?.first_chunk()?) } else { 0 };
    let name = rest.split_off(..usize::from(name_len))?;
    let value = match i32::from_be_bytes(*rest.split_off(..4)?.first_chunk()?) {
        -1 => Value::Null,
        -2 => Value::Unset,
        len => Value::Set(rest.split_off(..usize::try_from(len).ok()?)?),
    };
    Some((name, value))
}

impl<'a> FromIterator<Value<'a>> for Values {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Self {
        let (mut encoded, mut len) = (Vec::new(), 0);
        for value in values {
            match value {
                Value::Set(bytes) => wire::put(&mut encoded, Some(bytes)),
                Value::Null => wire::put(&mut encoded, None),
                Value::Unset => encoded.extend_from_slice(&(-2i32).to_be_bytes()),
            }
            len += 1;
        }
        Self { encoded: encoded.into(), len, named: false }
    }
}
