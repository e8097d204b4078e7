//! Terms, selectors and type names.

use gyre_model::CqlType;

use super::{Parser, Result};
use crate::ast::{Arithmetic, Expression, Literal, LiteralKind, QualifiedName, TypeName};
use crate::lexer::{Kind, Token};

/// Whether an expression may read columns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Term,
    Selector,
}

/// The precedence of `+` and `-`.
const LOOSEST: u8 = 0;

impl Parser<'_> {
    pub(super) fn term(&mut self) -> Result<Expression> {
        self.expression(Scope::Term)
    }

    pub(super) fn expression(&mut self, scope: Scope) -> Result<Expression> {
        self.arithmetic(scope, LOOSEST)
    }

    /// Takes operators of at least this precedence.
    fn arithmetic(&mut self, scope: Scope, precedence: u8) -> Result<Expression> {
        self.nested(|parser| {
            parser.chain(|parser| {
                let mut left = parser.operand(scope)?;
                while let Some((operator, binds)) = parser.operator(scope).filter(|(_, binds)| *binds >= precedence) {
                    parser.advance();
                    parser.grow()?;
                    left = Expression::Arithmetic(left.into(), operator, parser.arithmetic(scope, binds + 1)?.into());
                }
                Ok(left)
            })
        })
    }

    fn operator(&self, scope: Scope) -> Option<(Arithmetic, u8)> {
        Some(match self.peek(0).text {
            // `[1] + column` is an assignment, and the term ends before the `+`.
            "+" if scope == Scope::Term && self.is_column(1) => return None,
            "+" => (Arithmetic::Add, LOOSEST),
            "-" => (Arithmetic::Subtract, LOOSEST),
            "*" => (Arithmetic::Multiply, LOOSEST + 1),
            "/" => (Arithmetic::Divide, LOOSEST + 1),
            "%" => (Arithmetic::Remainder, LOOSEST + 1),
            _ => return None,
        })
    }

    fn operand(&mut self, scope: Scope) -> Result<Expression> {
        if let Some(literal) = self.literal()? {
            return Ok(Expression::Literal(literal));
        }
        if let Some(number) = self.marker()? {
            return Ok(Expression::Marker(number));
        }
        if self.eat_quietly("NULL") {
            return Ok(Expression::Null);
        }
        if self.eat_quietly("-") {
            return self.nested(|parser| parser.operand(scope)).map(|inner| Expression::Negate(inner.into()));
        }
        if self.at_hint() {
            return self.nested(|parser| parser.hint(scope));
        }
        self.chain(|parser| {
            let whole = parser.compound(scope)?;
            if scope == Scope::Selector { parser.parts(whole) } else { Ok(whole) }
        })
    }

    fn compound(&mut self, scope: Scope) -> Result<Expression> {
        if self.at("(") {
            self.parenthesized(|parser| parser.expression(scope)).map(Expression::Tuple)
        } else if self.eat_quietly("[") {
            self.list_until("]", |parser| parser.expression(scope)).map(Expression::List)
        } else if self.eat_quietly("{") {
            self.braces(scope)
        } else if self.is_call(0) {
            self.call(scope)
        } else if scope == Scope::Selector && matches!(self.peek(0).kind, Kind::Word | Kind::QuotedName) {
            self.name().map(Expression::Column)
        } else {
            Err(self.no_operand(scope))
        }
    }

    fn no_operand(&mut self, scope: Scope) -> crate::Error {
        let is_name = self.is_name(0);
        let error = self.expected(if scope == Scope::Term { "a value" } else { "a column or a value" });
        if is_name { crate::Error::Syntax(format!("{error}: a string goes in single quotes")) } else { error }
    }

    /// The fields, elements and slices that follow `whole`.
    fn parts(&mut self, mut whole: Expression) -> Result<Expression> {
        while self.at_any(&[".", "["]) {
            self.grow()?;
            if self.advance().text == "." {
                whole = Expression::Field(whole.into(), self.name()?);
                continue;
            }
            whole = if self.eat_quietly("..") {
                Expression::Slice(whole.into(), None, Some(self.term()?.into()))
            } else {
                let key = self.term()?.into();
                if self.eat("..") {
                    let to = if self.at("]") { None } else { Some(self.term()?.into()) };
                    Expression::Slice(whole.into(), Some(key), to)
                } else {
                    Expression::Element(whole.into(), key)
                }
            };
            self.expect("]")?;
        }
        Ok(whole)
    }

    /// A set, a map or the value of a user type, after its `{`.
    fn braces(&mut self, scope: Scope) -> Result<Expression> {
        let (mut elements, mut entries) = (Vec::new(), Vec::new());
        self.list_until("}", |parser| {
            let is_field = parser.peek(1).text == ":" && parser.is_column(0);
            let key = if is_field { Expression::Column(parser.name()?) } else { parser.expression(scope)? };
            if elements.is_empty() && parser.eat(":") {
                entries.push((key, parser.expression(scope)?));
            } else if entries.is_empty() {
                elements.push(key);
            } else {
                return Err(parser.unexpected());
            }
            Ok(())
        })?;
        Ok(if entries.is_empty() { Expression::Set(elements) } else { Expression::Map(entries) })
    }

    fn call(&mut self, scope: Scope) -> Result<Expression> {
        let function =
            self.qualified(|parser| if parser.eat_quietly("TOKEN") { Ok("token".into()) } else { parser.name() })?;
        self.expect("(")?;
        let named = |name| matches!(&function, QualifiedName { keyspace: None, name: own } if own == name);
        if named("cast") {
            return self.cast(scope);
        }
        let counts = named("count") && scope == Scope::Selector;
        if counts && self.eat("*") {
            return self.expect(")").map(|()| Expression::CountRows);
        }
        let arguments = self.list_until(")", |parser| parser.expression(scope))?;
        Ok(match arguments[..] {
            [Expression::Literal(_)] if counts => Expression::CountRows,
            _ => Expression::Call(function.into(), arguments),
        })
    }

    fn cast(&mut self, scope: Scope) -> Result<Expression> {
        let inner = self.expression(scope)?;
        self.expect("AS")?;
        let target = CqlType::native(self.peek(0).text).ok_or_else(|| self.expected("a native type"))?;
        self.advance();
        self.expect(")")?;
        Ok(Expression::Cast(inner.into(), target))
    }

    fn is_call(&self, ahead: usize) -> bool {
        let after_name = if self.peek(ahead + 1).text == "." { ahead + 3 } else { ahead + 1 };
        self.peek(after_name).text == "(" && (self.peek(ahead).is("TOKEN") || self.is_name(ahead))
    }

    pub(super) fn is_column(&self, ahead: usize) -> bool {
        self.is_name(ahead) && !self.is_call(ahead) && literal_kind(self.peek(ahead)).is_none()
    }

    /// Tells `(type) value` from an expression in parentheses.
    fn at_hint(&self) -> bool {
        if !self.at("(") || !matches!(self.peek(1).kind, Kind::Word | Kind::QuotedName) {
            return false;
        }
        let closing = if self.peek(2).text == "." { 4 } else { 2 };
        if self.peek(closing).text != ")" || !self.is_column(1) {
            return self.peek(2).text == "<";
        }
        let next = self.peek(closing + 1);
        match next.text {
            "-" | "[" => CqlType::native(self.peek(1).text).is_some(),
            "(" | "{" | "?" | ":" => true,
            _ if next.is("NULL") || self.is_call(closing + 1) => true,
            _ => literal_kind(next).is_some() || self.is_name(closing + 1) && !next.is("AS"),
        }
    }

    fn hint(&mut self, scope: Scope) -> Result<Expression> {
        self.expect("(")?;
        let type_name = self.type_name()?;
        self.expect(")")?;
        Ok(Expression::Hint(type_name.into(), self.operand(scope)?.into()))
    }

    /// Takes a literal if one is next.
    pub(super) fn literal(&mut self) -> Result<Option<Literal>> {
        let negative = self.at("-");
        let token = self.peek(negative.into());
        let Some(kind) = literal_kind(token) else { return Ok(None) };
        if negative {
            if !matches!(kind, LiteralKind::Integer | LiteralKind::Float | LiteralKind::Duration) {
                return Ok(None);
            }
            self.advance();
        }
        if kind == LiteralKind::String {
            return Ok(Some(Literal { kind, text: self.string()? }));
        }
        self.advance();
        let text = match kind {
            LiteralKind::Hex => &token.text[2..],
            _ if token.kind == Kind::Word => {
                ["true", "false", "NaN", "Infinity"].into_iter().find(|word| token.is(word)).unwrap_or(token.text)
            }
            _ => token.text,
        };
        Ok(Some(Literal { kind, text: if negative { ["-", text].concat() } else { text.to_owned() } }))
    }

    pub(super) fn integer(&mut self) -> Result<Literal> {
        if self.peek(self.at("-").into()).kind != Kind::Integer {
            return Err(self.expected("an integer"));
        }
        Ok(self.literal()?.expect("an integer is a literal"))
    }

    pub(super) fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let start = self.peek(0);
        self.integer()?.text.parse().map_err(|_| self.error_at(start, "this number is out of range"))
    }

    pub(super) fn type_name(&mut self) -> Result<TypeName> {
        if self.peek(0).kind == Kind::String {
            return self.string().map(TypeName::Class);
        }
        if self.peek(1).text == "<" {
            return self.nested(Self::type_with_parameters);
        }
        if let Some(native) = CqlType::native(self.peek(0).text).filter(|_| self.peek(1).text != ".") {
            self.advance();
            return Ok(TypeName::Native(native));
        }
        if self.is_name(0) { self.qualified_name().map(TypeName::User) } else { Err(self.expected("a type")) }
    }

    fn type_with_parameters(&mut self) -> Result<TypeName> {
        let type_name = if self.eat_phrase(&["LIST", "<"])? {
            TypeName::List(self.type_name()?.into())
        } else if self.eat_phrase(&["SET", "<"])? {
            TypeName::Set(self.type_name()?.into())
        } else if self.eat_phrase(&["FROZEN", "<"])? {
            TypeName::Frozen(self.type_name()?.into())
        } else if self.eat_phrase(&["TUPLE", "<"])? {
            TypeName::Tuple(self.separated(",", Self::type_name)?)
        } else if self.eat_phrase(&["MAP", "<"])? {
            let key = self.type_name()?;
            self.expect(",")?;
            TypeName::Map(key.into(), self.type_name()?.into())
        } else if self.eat_phrase(&["VECTOR", "<"])? {
            let element = self.type_name()?;
            self.expect(",")?;
            TypeName::Vector(element.into(), self.number()?)
        } else {
            return Err(self.unexpected());
        };
        self.expect(">")?;
        Ok(type_name)
    }
}

fn literal_kind(token: Token) -> Option<LiteralKind> {
    Some(match token.kind {
        Kind::String => LiteralKind::String,
        Kind::Integer => LiteralKind::Integer,
        Kind::Float => LiteralKind::Float,
        Kind::Hex => LiteralKind::Hex,
        Kind::Uuid => LiteralKind::Uuid,
        Kind::Duration => LiteralKind::Duration,
        Kind::Word if token.is("true") || token.is("false") => LiteralKind::Boolean,
        Kind::Word if token.is("NaN") || token.is("Infinity") => LiteralKind::Float,
        Kind::Word if is_iso_duration(token.text) => LiteralKind::Duration,
        _ => return None,
    })
}

/// Whether a word looks like `P1Y2M` or `PT30S`.
fn is_iso_duration(word: &str) -> bool {
    word.strip_prefix("PT").or(word.strip_prefix('P')).is_some_and(|quantities| {
        quantities.starts_with(|first: char| first.is_ascii_digit())
            && quantities.ends_with(['Y', 'M', 'W', 'D', 'H', 'S'])
            && quantities.bytes().all(|byte| byte.is_ascii_digit() || b"YMWDTHS".contains(&byte))
    })
}
