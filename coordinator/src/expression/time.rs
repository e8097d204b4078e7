//! Functions of timestamps, dates, times and timeuuids.

use gyre_model::types::calendar::{self, MILLIS_PER_DAY, NANOS_PER_DAY};
use gyre_model::types::duration::Duration;
use gyre_model::types::number;
use gyre_model::{CqlType, Invalid};

use super::function::{Arguments, Outcome};
use crate::entropy::TICKS_IN_1970;

const TICKS_PER_MILLI: i64 = 10_000;
const NANOS_PER_MILLI: i64 = 1_000_000;

pub fn is_moment(cql_type: &CqlType) -> bool {
    matches!(cql_type, CqlType::Timestamp | CqlType::Date | CqlType::TimeUuid)
}

pub(super) fn now(arguments: &Arguments<'_>) -> Outcome {
    if *arguments.result == CqlType::TimeUuid {
        return Ok(Some(arguments.coordinator.time_uuid().into()));
    }
    from_millis(arguments.result, Some(arguments.coordinator.services().clock.now().0.div_euclid(1000)))
}

/// Gives the moment that the argument holds the type of the result.
pub(super) fn convert(arguments: &Arguments<'_>) -> Outcome {
    millis(arguments, 0).map_or(Ok(None), |millis| from_millis(arguments.result, Some(millis)))
}

/// The least or the greatest timeuuid of a millisecond.
pub(super) fn uuid_bound(arguments: &Arguments<'_>, greatest: bool) -> Outcome {
    Ok(millis(arguments, 0).map(|millis| {
        let (extra_ticks, low_byte) = if greatest { (TICKS_PER_MILLI - 1, 0x7f) } else { (0, 0x80) };
        let ticks = TICKS_IN_1970.wrapping_add_signed(millis.wrapping_mul(TICKS_PER_MILLI).wrapping_add(extra_ticks));
        let high = ticks << 32 | (ticks >> 32 & 0xffff) << 16 | 0x1000 | ticks >> 48 & 0xfff;
        [high.to_be_bytes(), [low_byte; 8]].concat()
    }))
}

/// Adds a duration to a timestamp or date, `times` over.
pub(super) fn shift(arguments: &Arguments<'_>, times: i64) -> Outcome {
    let duration = duration(arguments)?;
    millis(arguments, 0).map_or(Ok(None), |millis| from_millis(arguments.result, duration.shift(millis, times)))
}

/// Rounds down to a multiple of a duration, counted from the third argument or from 1970.
pub(super) fn floor(arguments: &Arguments<'_>) -> Outcome {
    let refuse = |cause: &str| Err(Invalid(cause.into()));
    let step = Duration::from_wire(arguments.value(1))?;
    if step.months < 0 || step.days < 0 || step.nanos < 0 {
        return refuse("the duration is negative");
    }
    if *arguments.result == CqlType::Time {
        if step.months > 0 || step.days > 0 || step.nanos > NANOS_PER_DAY || arguments.get(2).is_some() {
            return refuse("a time of day is rounded to less than a day, from midnight");
        }
        let nanos = number::integer(arguments.value(0));
        return Ok(Some((nanos - nanos.checked_rem(step.nanos).unwrap_or(0)).to_be_bytes().into()));
    }
    let (step, start) = (duration(arguments)?, arguments.get(2).and_then(|_| millis(arguments, 2)).unwrap_or(0));
    let Some(time) = millis(arguments, 0) else { return Ok(None) };
    if time < start {
        return refuse("the time lies before the start");
    }
    // No month is shorter than 28 days, which bounds the number of steps.
    let shortest = (28 * i64::from(step.months) + i64::from(step.days)) * MILLIS_PER_DAY + step.nanos / NANOS_PER_MILLI;
    let Some(mut most) = time.saturating_sub(start).checked_div(shortest) else {
        return from_millis(arguments.result, Some(time));
    };
    let mut least = if step.months == 0 { most } else { 0 };
    while least < most {
        let middle = most - (most - least) / 2;
        if step.shift(start, middle).is_some_and(|at| at <= time) { least = middle } else { most = middle - 1 }
    }
    from_millis(arguments.result, step.shift(start, least))
}

/// The second argument, which may be no finer than the result.
fn duration(arguments: &Arguments<'_>) -> Result<Duration, Invalid> {
    let duration = Duration::from_wire(arguments.value(1))?;
    match arguments.result {
        CqlType::Date if duration.nanos != 0 => Err(Invalid(format!("a date moves by whole days, not {duration}"))),
        _ if duration.nanos % NANOS_PER_MILLI != 0 => {
            Err(Invalid(format!("a timestamp moves by whole milliseconds, not {duration}")))
        }
        _ => Ok(duration),
    }
}

/// The milliseconds since 1970 in an argument, unless it is empty.
fn millis(arguments: &Arguments<'_>, position: usize) -> Option<i64> {
    let value = arguments.get(position).filter(|value| !value.is_empty())?;
    Some(match arguments.cql_type(position) {
        CqlType::Date => calendar::date_from_wire(value) * MILLIS_PER_DAY,
        CqlType::TimeUuid => {
            let ticks = number::integer(&[6, 7, 4, 5, 0, 1, 2, 3].map(|at| value[at])) & (i64::MAX >> 3);
            (ticks - TICKS_IN_1970 as i64).div_euclid(TICKS_PER_MILLI)
        }
        _ => number::integer(value),
    })
}

/// `millis` is `None` after an overflow.
fn from_millis(cql_type: &CqlType, millis: Option<i64>) -> Outcome {
    let value = millis.and_then(|millis| match cql_type {
        CqlType::Date => calendar::date_to_wire(millis.div_euclid(MILLIS_PER_DAY)).map(Vec::from),
        CqlType::Time => Some((millis.rem_euclid(MILLIS_PER_DAY) * NANOS_PER_MILLI).to_be_bytes().into()),
        _ => Some(millis.to_be_bytes().into()),
    });
    value.map(Some).ok_or_else(|| Invalid(format!("the result is beyond what a {cql_type} can hold")))
}
