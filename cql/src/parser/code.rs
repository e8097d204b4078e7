//! CREATE and DROP of functions, aggregates and observers.

use super::{Parser, Result, unsupported};
use crate::ast::{
    CodeDefinition, CreateAggregate, CreateFunction, CreateObserver, DropRoutine, IfTaken, Observed, QualifiedName,
};

impl Parser<'_> {
    /// What follows CREATE, if it is code.
    pub(super) fn create_code(&mut self) -> Result<Option<CodeDefinition>> {
        let replaces = self.eat_phrase(&["OR", "REPLACE"])?;
        Ok(Some(if self.eat("FUNCTION") {
            CodeDefinition::CreateFunction(self.create_function(replaces)?)
        } else if self.eat("AGGREGATE") {
            CodeDefinition::CreateAggregate(self.create_aggregate(replaces)?)
        } else if self.eat("OBSERVER") {
            let (if_taken, name) = self.new_name(replaces)?;
            self.expect("ON")?;
            CodeDefinition::CreateObserver(CreateObserver { name, if_taken, on: self.observed()?, body: self.body()? })
        } else if replaces {
            return Err(self.unexpected());
        } else {
            return Ok(None);
        }))
    }

    /// What follows DROP, if it is code.
    pub(super) fn drop_code(&mut self) -> Result<Option<CodeDefinition>> {
        Ok(Some(if self.eat("FUNCTION") {
            CodeDefinition::DropFunction(self.drop_routine()?)
        } else if self.eat("AGGREGATE") {
            CodeDefinition::DropAggregate(self.drop_routine()?)
        } else if self.eat("OBSERVER") {
            CodeDefinition::DropObserver {
                if_exists: self.if_exists()?,
                name: self.qualified_name()?,
                on: self.clause(&["ON"], |parser| parser.observed().map(Some))?,
            }
        } else {
            return Ok(None);
        }))
    }

    fn create_function(&mut self, replaces: bool) -> Result<CreateFunction> {
        let (if_taken, name) = self.new_name(replaces)?;
        self.expect("(")?;
        let arguments = self.list_until(")", |parser| Ok((parser.name()?, parser.type_name()?)))?;
        let is_called_on_null = self.eat("CALLED");
        let returns_null: &[_] = if is_called_on_null { &[] } else { &["RETURNS", "NULL"] };
        returns_null.iter().chain(&["ON", "NULL", "INPUT", "RETURNS"]).try_for_each(|word| self.expect(word))?;
        let (returns, body) = (self.type_name()?, self.body()?);
        Ok(CreateFunction { name, if_taken, arguments, is_called_on_null, returns, body })
    }

    fn create_aggregate(&mut self, replaces: bool) -> Result<CreateAggregate> {
        let (if_taken, name) = self.new_name(replaces)?;
        let function = |parser: &mut Self, word| parser.clause(&[word], |parser| parser.name().map(Some));
        self.expect("(")?;
        let arguments = self.list_until(")", Self::type_name)?;
        let state_function = self.expect("SFUNC").and_then(|()| self.name())?;
        let state_type = self.expect("STYPE").and_then(|()| self.type_name())?;
        let (mut merge_function, final_function) = (function(self, "MERGEFUNC")?, function(self, "FINALFUNC")?);
        if merge_function.is_none() && final_function.is_some() {
            merge_function = function(self, "MERGEFUNC")?;
        }
        Ok(CreateAggregate {
            name,
            if_taken,
            arguments,
            state_function,
            state_type,
            merge_function,
            final_function,
            initial_state: self.clause(&["INITCOND"], |parser| parser.term().map(Some))?,
        })
    }

    fn drop_routine(&mut self) -> Result<DropRoutine> {
        Ok(DropRoutine {
            if_exists: self.if_exists()?,
            name: self.qualified_name()?,
            arguments: self.clause(&["("], |parser| parser.list_until(")", Self::type_name).map(Some))?,
        })
    }

    fn new_name(&mut self, replaces: bool) -> Result<(IfTaken, QualifiedName)> {
        let start = self.peek(0);
        let if_taken = match (replaces, self.if_not_exists()?) {
            (true, true) => return Err(self.error_at(start, "OR REPLACE and IF NOT EXISTS disagree: keep one")),
            (true, false) => IfTaken::Replace,
            (false, true) => IfTaken::Keep,
            (false, false) => IfTaken::Refuse,
        };
        Ok((if_taken, self.qualified_name()?))
    }

    fn observed(&mut self) -> Result<Observed> {
        Ok(if self.eat("SCHEMA") {
            Observed::Schema
        } else if self.peek(1).text != "." && self.eat("NODE") {
            Observed::Node
        } else {
            self.eat_table();
            Observed::Table(self.qualified_name()?)
        })
    }

    fn body(&mut self) -> Result<String> {
        self.expect("LANGUAGE")?;
        let language = self.name()?;
        if language != "lua" {
            return unsupported(&format!("the language {language}"), "write the code in Lua, and say LANGUAGE lua");
        }
        self.expect("AS")?;
        self.string()
    }
}
