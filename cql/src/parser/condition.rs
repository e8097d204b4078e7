//! WHERE and IF clauses.

use super::{Parser, Result, unsupported};
use crate::ast::{Condition, Guard, Operand, Operator, Relation, Right};
use crate::lexer::Kind;

impl Parser<'_> {
    /// What follows WHERE, as the parts that AND joins at the top.
    pub(super) fn conditions(&mut self) -> Result<Vec<Condition>> {
        let first = self.conjunction()?;
        if !self.eat("OR") {
            return Ok(first);
        }
        let mut branches = Vec::new();
        for mut parts in [first].into_iter().chain(self.separated("OR", Self::conjunction)?) {
            match &mut parts[..] {
                [Condition::Or(inner)] => branches.append(inner),
                [_] => branches.append(&mut parts),
                _ => branches.push(Condition::And(parts)),
            }
        }
        Ok(vec![Condition::Or(branches)])
    }

    fn conjunction(&mut self) -> Result<Vec<Condition>> {
        let mut parts = Vec::new();
        loop {
            // `(a, b) > ..` and `(a) > ..` start like a group.
            if self.at("(") && !matches!(self.peek(2).text, "," | ")") {
                self.advance();
                parts.append(&mut self.nested(Self::conditions)?);
                self.expect(")")?;
            } else {
                parts.push(self.restriction()?);
            }
            if !self.eat("AND") {
                return Ok(parts);
            }
        }
    }

    fn restriction(&mut self) -> Result<Condition> {
        let left = if self.at("(") {
            Operand::Columns(self.parenthesized(Self::name)?)
        } else if self.peek(1).text == "(" && self.eat_quietly("TOKEN") {
            Operand::Token(self.parenthesized(Self::name)?)
        } else if self.peek(1).text == "(" && self.at("EXPR") {
            return unsupported("custom index expressions", "compare the column itself");
        } else {
            self.column_or_element()?
        };
        self.relation(left).map(Condition::Relation)
    }

    /// The IF clause of an UPDATE or DELETE.
    pub(super) fn guard(&mut self) -> Result<Option<Guard>> {
        if !self.eat("IF") {
            return Ok(None);
        }
        // A column may be named `exists`.
        let next = self.peek(1);
        let compares = next.kind == Kind::Symbol && next.text != ";" || next.is("IN") || next.is("CONTAINS");
        if !compares && self.eat("EXISTS") {
            return Ok(Some(Guard::Exists));
        }
        let relations = self.separated("AND", |parser| parser.target().and_then(|left| parser.relation(left)))?;
        Ok(Some(Guard::All(relations)))
    }

    /// A column, or one of its elements or fields.
    pub(super) fn target(&mut self) -> Result<Operand> {
        match self.column_or_element()? {
            Operand::Column(column) if self.eat_quietly(".") => Ok(Operand::Field(column, self.name()?)),
            other => Ok(other),
        }
    }

    fn column_or_element(&mut self) -> Result<Operand> {
        let column = self.name()?;
        if !self.eat_quietly("[") {
            return Ok(Operand::Column(column));
        }
        let key = self.term()?;
        self.expect("]")?;
        Ok(Operand::Element(column, key))
    }

    fn relation(&mut self, left: Operand) -> Result<Relation> {
        let operator = self.comparison()?;
        let right = match operator {
            Operator::IsNull | Operator::IsNotNull => Right::Values(Vec::new()),
            Operator::In | Operator::NotIn => match self.marker()? {
                Some(number) => Right::ListMarker(number),
                None => {
                    self.expect("(")?;
                    Right::Values(self.list_until(")", Self::term)?)
                }
            },
            Operator::Between => {
                let lower = self.term()?;
                self.expect("AND")?;
                Right::Values(vec![lower, self.term()?])
            }
            _ => Right::Values(vec![self.term()?]),
        };
        Ok(Relation { left, operator, right })
    }

    fn comparison(&mut self) -> Result<Operator> {
        use Operator::*;
        const SINGLE: [(&str, Operator); 9] = [
            ("=", Eq),
            ("!=", NotEq),
            ("<", Lt),
            ("<=", Le),
            (">", Gt),
            (">=", Ge),
            ("IN", In),
            ("BETWEEN", Between),
            ("LIKE", Like),
        ];
        if let Some((_, operator)) = SINGLE.into_iter().find(|(text, _)| self.eat(text)) {
            return Ok(operator);
        }
        if self.eat("IS") {
            let operator = if self.eat("NOT") { IsNotNull } else { IsNull };
            return self.expect("NULL").map(|()| operator);
        }
        let negated = self.eat("NOT");
        if negated && self.eat("IN") {
            return Ok(NotIn);
        }
        self.expect("CONTAINS")?;
        Ok(match (negated, self.eat("KEY")) {
            (false, false) => Contains,
            (false, true) => ContainsKey,
            (true, false) => NotContains,
            (true, true) => NotContainsKey,
        })
    }
}
