//! Expressions, which are both the terms and the selectors of CQL, and the types and conditions built from them.

use gyre_model::CqlType;
pub use gyre_model::filter::Operator;

use super::QualifiedName;

/// Outside selectors and GROUP BY, a column appears only as the key of a [`Self::Map`] or in an assignment to itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Null,
    Literal(Literal),
    /// The position in [`super::Parsed::markers`].
    Marker(usize),
    Column(String),
    /// `[a, b]`: a list or a vector.
    List(Vec<Expression>),
    /// `{a, b}`. `{}` is an empty one, and stands for an empty map too.
    Set(Vec<Expression>),
    /// `{a: b}`, not empty. Where each key is a [`Self::Column`], it can be the value of a user type.
    Map(Vec<(Expression, Expression)>),
    /// `(a, b)`. `(a)` is a tuple of one where a tuple is wanted, and otherwise only `a`.
    Tuple(Vec<Expression>),
    /// Also `token(..)`, `writetime(..)`, `maxwritetime(..)`, `ttl(..)` and aggregates.
    Call(Box<QualifiedName>, Vec<Expression>),
    /// `count(*)`, or `count` of a literal.
    CountRows,
    /// `CAST(a AS type)`.
    Cast(Box<Expression>, CqlType),
    /// `(type) a`.
    Hint(Box<TypeName>, Box<Expression>),
    /// `-a`. The sign of a number is part of its literal.
    Negate(Box<Expression>),
    Arithmetic(Box<Expression>, Arithmetic, Box<Expression>),
    /// `a.field`.
    Field(Box<Expression>, String),
    /// `a[key]`.
    Element(Box<Expression>, Box<Expression>),
    /// `a[from..to]`, with at least one of the two.
    Slice(Box<Expression>, Option<Box<Expression>>, Option<Box<Expression>>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Literal {
    pub kind: LiteralKind,
    pub text: String,
}

/// Each says what the literal's text is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiteralKind {
    /// The content, with no quotes or escapes.
    String,
    /// Any number of digits, perhaps after `-`.
    Integer,
    /// As written, or one of `NaN`, `-NaN`, `Infinity` and `-Infinity`.
    Float,
    /// `true` or `false`.
    Boolean,
    Uuid,
    /// The digits after `0x`, perhaps an odd number of them.
    Hex,
    /// As written: `-1h30m`, `P1Y2M`, `P2W` or `P0001-02-03T04:05:06`.
    Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum TypeName {
    Native(CqlType),
    List(Box<TypeName>),
    Set(Box<TypeName>),
    Map(Box<TypeName>, Box<TypeName>),
    Tuple(Vec<TypeName>),
    Vector(Box<TypeName>, u32),
    Frozen(Box<TypeName>),
    User(QualifiedName),
    /// `'org.apache.cassandra.db.marshal.UTF8Type'`.
    Class(String),
}

/// A part of a WHERE clause. `And` and `Or` have at least two parts, none of their own kind.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Relation(Relation),
    And(Vec<Condition>),
    Or(Vec<Condition>),
}

/// A comparison in a WHERE or IF clause.
#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    pub left: Operand,
    /// Never `Entry` or `NotEntry`: those are `Eq` and `NotEq` on an [`Operand::Element`].
    pub operator: Operator,
    pub right: Right,
}

/// What a relation compares, an assignment sets or a DELETE removes. Only WHERE has `Columns` and `Token`,
/// and it has no `Field`.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    Column(String),
    /// `column[key]`.
    Element(String, Expression),
    /// `column.field`.
    Field(String, String),
    /// `(a, b)`.
    Columns(Vec<String>),
    /// `token(a, b)`.
    Token(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Right {
    /// As many as the operator takes: none for `IS [NOT] NULL`, two for `BETWEEN`, any number for `[NOT] IN`.
    Values(Vec<Expression>),
    /// `[NOT] IN ?`: one marker for the whole list.
    ListMarker(usize),
}
