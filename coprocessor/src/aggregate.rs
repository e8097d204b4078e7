//! Users' aggregates, for the coordinator and for replicas alike. A state is a value in wire form, or null.
//!
//! Each call copies the state into Lua and out again, so one that grows with the rows would take quadratic time. Where
//! there is a merge function a large state is therefore set aside, and states of about one size are merged.

use std::sync::Arc;

use gyre_model::Row;
use gyre_model::aggregate::Fold;
use gyre_model::schema::UserAggregate;
use gyre_ring::message::{Aggregates, Operand, Partial};

use crate::{Failure, Runtime, Tracer};

/// A state is set aside once it is this much longer than twice the initial one.
const GROWTH_BYTES: usize = 512;

type State = Option<Vec<u8>>;

/// One aggregate with what it has seen so far.
pub struct Accumulator {
    aggregate: Arc<UserAggregate>,
    /// Of the latest rows, unless there are none.
    current: Option<State>,
    /// Of earlier rows, in their order. Each is less than half as long as the one before.
    set_aside: Vec<State>,
}

/// All aggregates of a query with what they have seen so far. A failure comes with the position of its aggregate.
pub struct Reduction<'a> {
    lua: &'a Runtime,
    aggregates: &'a Aggregates,
    built_in: Vec<Fold>,
    user: Vec<Accumulator>,
    rows: u64,
}

impl Accumulator {
    pub fn new(aggregate: Arc<UserAggregate>) -> Self {
        Self { aggregate, current: None, set_aside: Vec::new() }
    }

    /// Takes in one row's values. A function that is not called on null passes over a row that has one.
    pub fn add(
        &mut self,
        lua: &Runtime,
        values: &[Option<impl AsRef<[u8]>>],
        trace: Tracer<'_>,
    ) -> Result<(), Failure> {
        let UserAggregate { state_function, merge_function, initial_state, .. } = &*self.aggregate;
        if !state_function.is_called_on_null && values.iter().any(Option::is_none) {
            return Ok(());
        }
        let state = self.current.as_ref().unwrap_or(initial_state).as_deref();
        let arguments: Vec<_> =
            [state].into_iter().chain(values.iter().map(|it| it.as_ref().map(AsRef::as_ref))).collect();
        let state = lua.call(state_function, &arguments, trace)?;
        if merge_function.is_some() && len(&state) > 2 * len(initial_state) + GROWTH_BYTES {
            self.current = None;
            return self.set_aside(lua, state, trace);
        }
        self.current = Some(state);
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.current.iter().chain(&self.set_aside).map(len).sum()
    }

    /// The result of the aggregate.
    pub fn finish(mut self, lua: &Runtime, trace: Tracer<'_>) -> Result<Option<Vec<u8>>, Failure> {
        let state = self.take_state(lua, trace)?;
        match &self.aggregate.final_function {
            Some(function) => lua.call(function, &[state.as_deref()], trace),
            None => Ok(state),
        }
    }

    fn set_aside(&mut self, lua: &Runtime, mut state: State, trace: Tracer<'_>) -> Result<(), Failure> {
        while let Some(earlier) = self.set_aside.pop_if(|earlier| len(earlier) <= 2 * len(&state)) {
            state = self.merge(lua, earlier, state, trace)?;
        }
        self.set_aside.push(state);
        Ok(())
    }

    fn take_state(&mut self, lua: &Runtime, trace: Tracer<'_>) -> Result<State, Failure> {
        let last = self.current.take().or_else(|| self.set_aside.pop());
        let mut state = last.unwrap_or_else(|| self.aggregate.initial_state.clone());
        while let Some(earlier) = self.set_aside.pop() {
            state = self.merge(lua, earlier, state, trace)?;
        }
        Ok(state)
    }

    fn merge(&self, lua: &Runtime, earlier: State, later: State, trace: Tracer<'_>) -> Result<State, Failure> {
        let function = self.aggregate.merge_function.as_ref().expect("no other aggregate is split");
        if !function.is_called_on_null && (earlier.is_none() || later.is_none()) {
            return Ok(earlier.or(later));
        }
        lua.call(function, &[earlier.as_deref(), later.as_deref()], trace)
    }
}

impl<'a> Reduction<'a> {
    pub fn new(lua: &'a Runtime, aggregates: &'a Aggregates) -> Self {
        let user = aggregates.user.iter().map(|(aggregate, _)| Accumulator::new(aggregate.clone())).collect();
        Self { lua, aggregates, built_in: aggregates.built_in.clone(), user, rows: 0 }
    }

    pub fn add_row(&mut self, row: &Row<'_>, trace: Tracer<'_>) -> Result<(), (usize, Failure)> {
        self.rows += 1;
        self.built_in.iter_mut().for_each(|fold| fold.add_row(row));
        let value = |operand: &'a Operand| match operand {
            Operand::Column(column) => row.value(row.table().position(*column)?),
            Operand::Constant(value) => value.as_deref().map(Into::into),
        };
        for (at, (accumulator, (_, operands))) in self.user.iter_mut().zip(&self.aggregates.user).enumerate() {
            let values: Vec<_> = operands.iter().map(value).collect();
            accumulator.add(self.lua, &values, trace).map_err(|failure| (at, failure))?;
        }
        Ok(())
    }

    /// Takes in what the same aggregates have seen of other rows.
    pub fn absorb(&mut self, partial: Partial, trace: Tracer<'_>) -> Result<(), (usize, Failure)> {
        self.rows += partial.rows;
        self.built_in.iter_mut().zip(&partial.built_in).for_each(|(fold, part)| fold.merge(part));
        let mut states = self.user.iter_mut().zip(partial.states).enumerate().filter(|_| partial.rows > 0);
        states.try_for_each(|(at, (own, state))| own.set_aside(self.lua, state, trace).map_err(|failure| (at, failure)))
    }

    pub fn into_partial(mut self, trace: Tracer<'_>) -> Result<Partial, (usize, Failure)> {
        let state = |(at, own): (_, &mut Accumulator)| own.take_state(self.lua, trace).map_err(|failure| (at, failure));
        let states = self.user.iter_mut().enumerate().map(state).collect::<Result<_, _>>()?;
        Ok(Partial { built_in: self.built_in, states, rows: self.rows })
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn into_parts(self) -> (Vec<Fold>, Vec<Accumulator>) {
        (self.built_in, self.user)
    }
}

fn len(state: &State) -> usize {
    state.as_ref().map_or(0, Vec::len)
}
