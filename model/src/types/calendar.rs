//! Dates, times of day and timestamps as text, in the Gregorian calendar.
//!
//! CQL's years go far beyond the calendar library's, so dates are moved by whole cycles of 400 years, after which the
//! calendar repeats.

use jiff::civil::Date;
use jiff::tz::TimeZone;

pub const MILLIS_PER_DAY: i64 = 86_400_000;
pub const NANOS_PER_DAY: i64 = MILLIS_PER_DAY * 1_000_000;
const DAYS_PER_CYCLE: i64 = 146_097;
const EPOCH: Date = jiff::civil::date(1970, 1, 1);

/// The days since 1970 in a valid `date` value.
pub fn date_from_wire(value: &[u8]) -> i64 {
    i64::from(super::number::integer(value) as u32) - (1 << 31)
}

/// The `date` value for so many days since 1970, if there is one.
pub fn date_to_wire(days: i64) -> Option<[u8; 4]> {
    u32::try_from(days.checked_add(1 << 31)?).ok().map(u32::to_be_bytes)
}

/// The same day of the month so many months later, or that month's last day. Both are in days since 1970.
pub fn add_months(days: i64, months: i64) -> i64 {
    let (year, month, day) = civil(days);
    let months = year * 12 + i64::from(month - 1) + months;
    let in_month = |day| days_of(months.div_euclid(12), months.rem_euclid(12) as i8 + 1, day);
    (1..=day).rev().find_map(in_month).expect("every month has a first day")
}

/// The year, month and day of so many days since 1970.
pub fn civil(days: i64) -> (i64, i8, i8) {
    let date = EPOCH + jiff::SignedDuration::from_hours(24 * days.rem_euclid(DAYS_PER_CYCLE));
    (i64::from(date.year()) + 400 * days.div_euclid(DAYS_PER_CYCLE), date.month(), date.day())
}

fn days_of(year: i64, month: i8, day: i8) -> Option<i64> {
    let date = Date::new(year.rem_euclid(400) as i16, month, day).ok()?;
    Some(date.duration_since(EPOCH).as_hours() / 24 + DAYS_PER_CYCLE * year.div_euclid(400))
}

/// `2020-01-31`, from days since 1970.
pub fn format_date(days: i64) -> String {
    match civil(days) {
        (year @ 0..=9999, month, day) => format!("{year:04}-{month:02}-{day:02}"),
        (year, month, day) => format!("{year:+05}-{month:02}-{day:02}"),
    }
}

/// `13:05:00.000000000`, from nanoseconds since midnight.
pub fn format_time(nanos: i64) -> String {
    let seconds = nanos / 1_000_000_000;
    format!("{:02}:{:02}:{:02}.{:09}", seconds / 3600, seconds / 60 % 60, seconds % 60, nanos % 1_000_000_000)
}

/// `2020-01-31 13:05:00.000Z`, with `separator` after the date, from milliseconds since 1970.
pub fn format_timestamp(millis: i64, separator: char) -> String {
    let time = format_time(millis.rem_euclid(MILLIS_PER_DAY) * 1_000_000);
    format!("{}{separator}{}Z", format_date(millis.div_euclid(MILLIS_PER_DAY)), &time[..12])
}

/// Reads `yyyy-mm-dd` as days since 1970.
pub fn parse_date(mut text: &str) -> Option<i64> {
    take_date(&mut text).filter(|_| text.is_empty())
}

/// Reads `hh:mm:ss[.fffffffff]` as nanoseconds since midnight.
pub fn parse_time(mut text: &str) -> Option<i64> {
    let has_seconds = text.matches(':').count() == 2;
    take_time(&mut text).filter(|_| has_seconds && text.is_empty())
}

/// Reads `yyyy-mm-dd[( |T)hh:mm[:ss[.fff]]][ ][zone]` as milliseconds since 1970. With no zone it is in UTC.
pub fn parse_timestamp(mut text: &str) -> Option<i64> {
    let days = take_date(&mut text)?;
    let mut nanos = 0;
    if let Some(time) = text.strip_prefix([' ', 'T']).filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
        text = time;
        nanos = take_time(&mut text)?;
    }
    let local = i64::try_from(i128::from(days) * i128::from(MILLIS_PER_DAY) + i128::from(nanos / 1_000_000)).ok()?;
    local.checked_sub(1000 * offset_seconds(text.trim_start(), local)?)
}

fn offset_seconds(zone: &str, local_millis: i64) -> Option<i64> {
    let mut offset = ["UTC", "GMT", "Z"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone);
    if offset.is_empty() {
        return Some(0);
    }
    if let Some(sign) = take_sign(&mut offset) {
        let hours = take_number(&mut offset, 2, 2).filter(|&hours| hours <= 18)?;
        let mut minutes = offset.strip_prefix(':').unwrap_or(offset);
        let seconds = if offset.is_empty() { 0 } else { take_number(&mut minutes, 2, 2).filter(|&m| m < 60)? * 60 };
        return minutes.is_empty().then_some(sign * (hours * 3600 + seconds));
    }
    let name = match zone {
        "EST" | "EDT" => "America/New_York",
        "CST" | "CDT" => "America/Chicago",
        "MST" | "MDT" => "America/Denver",
        "PST" | "PDT" => "America/Los_Angeles",
        "CEST" => "CET",
        name => name,
    };
    let local = TimeZone::UTC.to_datetime(jiff::Timestamp::from_millisecond(local_millis).ok()?);
    Some(local.in_tz(name).ok()?.offset().seconds().into())
}

fn take_date(text: &mut &str) -> Option<i64> {
    let year = take_sign(text).unwrap_or(1) * take_number(text, 4, 9)?;
    let mut part = || {
        *text = text.strip_prefix('-')?;
        take_number(text, 2, 2).map(|number| number as i8)
    };
    days_of(year, part()?, part()?)
}

fn take_time(text: &mut &str) -> Option<i64> {
    let hours = take_number(text, 1, 2).filter(|&hours| hours < 24)?;
    *text = text.strip_prefix(':')?;
    let minutes = take_number(text, 1, 2).filter(|&minutes| minutes < 60)?;
    let mut nanos = 0;
    if let Some(rest) = text.strip_prefix(':') {
        *text = rest;
        nanos = take_number(text, 1, 2).filter(|&seconds| seconds < 60)? * 1_000_000_000;
        if let Some(fraction) = text.strip_prefix('.') {
            *text = fraction;
            nanos += take_number(text, 1, 9)? * 10i64.pow(9 - (fraction.len() - text.len()) as u32);
        }
    }
    Some((hours * 60 + minutes) * 60_000_000_000 + nanos)
}

fn take_sign(text: &mut &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    *text = text.strip_prefix(['+', '-'])?;
    Some(sign)
}

fn take_number(text: &mut &str, min_digits: usize, max_digits: usize) -> Option<i64> {
    let (digits, rest) = text.split_at(text.bytes().take(max_digits).take_while(u8::is_ascii_digit).count());
    *text = rest;
    digits.parse().ok().filter(|_| digits.len() >= min_digits)
}
