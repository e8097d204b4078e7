//! The built-in functions, and what each takes and gives.

use gyre_model::aggregate::Aggregate;
use gyre_model::types::json;
use gyre_model::{CqlType, Table, Token, key};

use super::collection::{self, Similarity};
use super::function::{Arguments, Function, Outcome};
use super::{mask, math, time};

pub(super) struct Signature {
    pub parameters: Vec<Parameter>,
    /// How many of the last parameters may be left out.
    pub optional: usize,
    pub returns: Returns,
    pub function: Function,
}

#[derive(Clone)]
pub(super) enum Parameter {
    Exactly(CqlType),
    /// What it must be in words, and the test for that.
    Such(&'static str, fn(&CqlType) -> bool),
    /// A timestamp, date or timeuuid.
    Moment,
    /// Of the same type as the first.
    Alike,
}

pub(super) enum Returns {
    Exactly(CqlType),
    /// The type of the first argument.
    Same,
    /// A type made from that of the first argument.
    Derived(fn(&CqlType) -> Option<CqlType>),
    /// Whatever its place needs.
    Wanted,
}

impl Signature {
    /// Underscores do not count, so that `to_date` and `toDate` are one.
    pub fn of(name: &str, table: &Table) -> Option<Self> {
        use CqlType::*;
        use Parameter::{Alike, Exactly, Moment, Such};
        use Returns::{Derived, Exactly as Gives, Same, Wanted};
        let function = |parameters: &[Parameter], returns, apply| Self {
            parameters: parameters.to_vec(),
            optional: 0,
            returns,
            function: Function::new("", apply),
        };
        let anything = Such("a value", |_| true);
        let number = Such("a number", CqlType::is_number);
        let map = Such("a map", |given| matches!(given, Map { .. }));
        let sequence = Such("a list or set", |given| matches!(given, List { .. } | Set { .. }));
        let numbers = Such(
            "a list or set of numbers",
            |given| matches!(given, List { element, .. } | Set { element, .. } if element.is_number()),
        );
        let vectors =
            [Such("a vector of floats", |v| matches!(v, Vector { element, .. } if **element == Float)), Alike];
        let element = Derived(|collection| collection.value_type().cloned());
        let masked = [Such("text", CqlType::is_text), Exactly(Int), Exactly(Int), Exactly(Text)];
        Some(match name.replace('_', "").as_str() {
            "token" => {
                let key: Vec<_> = table.partition_key().iter().map(|column| Exactly(column.cql_type.clone())).collect();
                function(&key, Gives(BigInt), token)
            }
            "uuid" => function(&[], Gives(Uuid), |call| Ok(Some(call.coordinator.random_uuid().into()))),
            "now" | "currenttimeuuid" => function(&[], Gives(TimeUuid), time::now),
            "currenttimestamp" => function(&[], Gives(Timestamp), time::now),
            "currentdate" => function(&[], Gives(Date), time::now),
            "currenttime" => function(&[], Gives(Time), time::now),
            "mintimeuuid" => function(&[Exactly(Timestamp)], Gives(TimeUuid), |call| time::uuid_bound(call, false)),
            "maxtimeuuid" => function(&[Exactly(Timestamp)], Gives(TimeUuid), |call| time::uuid_bound(call, true)),
            "todate" => function(&[Moment], Gives(Date), time::convert),
            "totimestamp" => function(&[Moment], Gives(Timestamp), time::convert),
            "tounixtimestamp" => function(&[Moment], Gives(BigInt), time::convert),
            "floor" => {
                let time = Such("a timestamp, date, time or timeuuid", |t| time::is_moment(t) || *t == Time);
                let result = Derived(|time| Some(if *time == TimeUuid { Timestamp } else { time.clone() }));
                function(&[time, Exactly(Duration), Moment], result, time::floor).with_optional()
            }
            "abs" => function(&[number], Same, math::abs),
            "exp" => function(&[number], Same, math::exp),
            "log" => function(&[number], Same, math::log),
            "log10" => function(&[number], Same, math::log10),
            "round" => function(&[number], Same, math::round),
            "mapkeys" => {
                function(&[map], Derived(|m| m.key_type().cloned().map(CqlType::set)), collection::half_of_map)
            }
            "mapvalues" => {
                function(&[map], Derived(|m| m.value_type().cloned().map(CqlType::list)), collection::half_of_map)
            }
            "collectioncount" => {
                function(&[Such("a collection", CqlType::is_collection)], Gives(Int), collection::count)
            }
            "collectionmin" => function(&[sequence], element, |call| collection::fold(Aggregate::Min, call)),
            "collectionmax" => function(&[sequence], element, |call| collection::fold(Aggregate::Max, call)),
            "collectionsum" => function(&[numbers], element, |call| collection::fold(Aggregate::Sum, call)),
            "collectionavg" => function(&[numbers], element, |call| collection::fold(Aggregate::Avg, call)),
            "similaritycosine" => function(&vectors, Gives(Float), |c| collection::similarity(Similarity::Cosine, c)),
            "similarityeuclidean" => {
                function(&vectors, Gives(Float), |call| collection::similarity(Similarity::Euclidean, call))
            }
            "similaritydotproduct" => {
                function(&vectors, Gives(Float), |call| collection::similarity(Similarity::DotProduct, call))
            }
            "tojson" => function(&[anything], Gives(Text), to_json).strict(0),
            "fromjson" => function(&[Exactly(Text)], Wanted, |call| json::parse(call.result, &call.text(0))),
            "masknull" => function(&[anything], Same, |_| Ok(None)),
            "maskdefault" => function(&[anything], Same, |call| mask::default(call.result).map(Some)).strict(0),
            "maskreplace" => function(&[anything, Alike], Same, |call| Ok(call.get(1).map(Vec::from))).strict(0),
            "maskinner" => function(&masked, Same, |call| mask::partly(call, true)).with_optional().strict(1),
            "maskouter" => function(&masked, Same, |call| mask::partly(call, false)).with_optional().strict(1),
            name => {
                let native = |name: Option<&str>| CqlType::native(name?).filter(|native| *native != Blob);
                let (from, to) = match native(name.strip_suffix("asblob")) {
                    Some(from) => (from, Blob),
                    None => (Blob, native(name.strip_prefix("blobas"))?),
                };
                function(&[Exactly(from)], Gives(to), Function::REINTERPRET.apply)
            }
        })
    }

    fn with_optional(self) -> Self {
        Self { optional: 1, ..self }
    }

    fn strict(self, arguments: usize) -> Self {
        Self { function: self.function.strict(arguments), ..self }
    }
}

fn token(arguments: &Arguments<'_>) -> Outcome {
    let token = match &arguments.values.iter().flatten().collect::<Vec<_>>()[..] {
        [only] if only.is_empty() => Token::MIN,
        [only] => Token::of(only),
        values => Token::of(&key::compose(values)),
    };
    Ok(Some(token.0.to_be_bytes().into()))
}

fn to_json(arguments: &Arguments<'_>) -> Outcome {
    let mut out = String::new();
    // Unlike SELECT JSON, it takes an empty value for null, unless it is a string, tuple or user type.
    let cql_type = arguments.cql_type(0);
    let is_kept = cql_type.is_text() || matches!(cql_type, CqlType::Blob | CqlType::Tuple(_) | CqlType::User { .. });
    json::write(cql_type, arguments.get(0).filter(|value| is_kept || !value.is_empty()), &mut out);
    Ok(Some(out.into()))
}
