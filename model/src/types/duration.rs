//! The `duration` type: months, days and nanoseconds, which cannot be turned into one another.

use std::fmt;
use std::str::FromStr;

use super::calendar::{self, MILLIS_PER_DAY};
use super::wire;
use crate::Invalid;

const SECOND: i64 = 1_000_000_000;

/// From the largest down: a unit's symbol, which of the three parts it adds to, and how much.
const UNITS: [(&str, usize, i64); 10] = [
    ("y", 0, 12),
    ("mo", 0, 1),
    ("w", 1, 7),
    ("d", 1, 1),
    ("h", 2, 3600 * SECOND),
    ("m", 2, 60 * SECOND),
    ("s", 2, SECOND),
    ("ms", 2, 1_000_000),
    ("us", 2, 1000),
    ("ns", 2, 1),
];

/// No two parts have opposite signs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Duration {
    pub months: i32,
    pub days: i32,
    pub nanos: i64,
}

impl Duration {
    pub fn from_wire(mut value: &[u8]) -> Result<Self, Invalid> {
        let mut part = || wire::take_unsigned_vint(&mut value).map(|n| (n >> 1) as i64 ^ -((n & 1) as i64));
        match (part(), part(), part()) {
            (Some(months), Some(days), Some(nanos)) if value.is_empty() => Self::new([months, days, nanos]),
            _ => Err(Invalid("a duration is three variable-length integers".into())),
        }
    }

    pub fn to_wire(self) -> Vec<u8> {
        let mut value = Vec::new();
        self.parts().into_iter().for_each(|n| wire::put_unsigned_vint(&mut value, ((n << 1) ^ (n >> 63)) as u64));
        value
    }

    /// Moves a time in milliseconds since 1970 by this duration, `times` over. `None` if that overflows.
    pub fn shift(self, millis: i64, times: i64) -> Option<i64> {
        let months = i32::try_from(i64::from(self.months).checked_mul(times)?).ok()?;
        let day = calendar::add_months(millis.div_euclid(MILLIS_PER_DAY), months.into());
        let step = i64::from(self.days) * MILLIS_PER_DAY + self.nanos / 1_000_000;
        let moved = i128::from(day) * i128::from(MILLIS_PER_DAY) + i128::from(step) * i128::from(times);
        i64::try_from(moved + i128::from(millis.rem_euclid(MILLIS_PER_DAY))).ok()
    }

    fn new(parts @ [months, days, nanos]: [i64; 3]) -> Result<Self, Invalid> {
        if parts.iter().any(|&part| part < 0) && parts.iter().any(|&part| part > 0) {
            return Err(Invalid("the months, days and nanoseconds of a duration must have the same sign".into()));
        }
        Ok(Self { months: months.try_into().map_err(too_long)?, days: days.try_into().map_err(too_long)?, nanos })
    }

    fn parts(self) -> [i64; 3] {
        [self.months.into(), self.days.into(), self.nanos]
    }
}

/// Reads `1y2mo3d4h`, `P1Y2M3DT4H`, `P2W` or `P0001-02-03T04:00:00`, each with or without a minus sign.
impl FromStr for Duration {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed =
            || Invalid("write a duration from its largest unit down, as 1y2mo3d4h5m or P1Y2M3DT4H5M".into());
        let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let units = match text.strip_prefix('P') {
            Some(iso) => iso_to_units(iso).ok_or_else(malformed)?,
            None => text.to_lowercase().replace('µ', "u"),
        };
        let (mut rest, mut parts, mut smaller) = (units.as_str(), [0i64; 3], UNITS.iter());
        loop {
            let (number, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            let (symbol, after) = after.split_at(after.bytes().take_while(u8::is_ascii_lowercase).count());
            let unit = smaller.find(|unit| unit.0 == symbol).filter(|_| !number.is_empty());
            let &(_, part, size) = unit.ok_or_else(malformed)?;
            let amount = number.parse::<i64>().map_err(too_long)?.checked_mul(sign * size);
            parts[part] = amount.and_then(|amount| amount.checked_add(parts[part])).ok_or_else(|| too_long(()))?;
            rest = after;
            if rest.is_empty() {
                return Self::new(parts);
            }
        }
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            [0, 0, 0] => return f.write_str("0s"),
            parts if parts.iter().any(|&part| part < 0) => f.write_str("-")?,
            _ => {}
        }
        let mut left = self.parts().map(i64::unsigned_abs);
        for (symbol, part, size) in UNITS.map(|(symbol, part, size)| (symbol, part, size as u64)) {
            if left[part] >= size && symbol != "w" {
                write!(f, "{}{symbol}", left[part] / size)?;
                left[part] %= size;
            }
        }
        Ok(())
    }
}

/// Rewrites what follows the `P` of an ISO 8601 duration with CQL's own units.
fn iso_to_units(iso: &str) -> Option<String> {
    if let [years, months, days, hours, minutes, seconds] = iso.split(['-', 'T', ':']).collect::<Vec<_>>()[..] {
        return Some(format!("{years}y{months}mo{days}d{hours}h{minutes}m{seconds}s"));
    }
    let (date, time) = iso.split_once('T').unwrap_or((iso, ""));
    let only = |text: &str, units: &str| text.chars().all(|c| c.is_ascii_digit() || units.contains(c));
    (only(date, "YMWD") && only(time, "HMS")).then(|| format!("{}{time}", date.replace('M', "MO")).to_lowercase())
}

fn too_long<E>(_: E) -> Invalid {
    Invalid("a duration holds 32 bits of months, 32 of days and 64 of nanoseconds, and this one is longer".into())
}
