//! Users' aggregates, for the coordinator and for replicas alike. A state is a value in wire form, or null.

use gyre_model::Row;
use gyre_model::schema::{Function, UserAggregate};
use gyre_ring::message::{Operand, Partials};

use crate::{Failure, Runtime, Tracer};

type State = Option<Vec<u8>>;

impl Runtime {
    /// Takes in one row's values. A function that is not called on null passes over a row that has one.
    pub fn advance(
        &self,
        aggregate: &UserAggregate,
        state: &mut State,
        values: &[Option<impl AsRef<[u8]>>],
        trace: Tracer<'_>,
    ) -> Result<(), Failure> {
        self.update(&aggregate.state_function, state, values, trace)
    }

    pub fn finish(&self, aggregate: &UserAggregate, state: State, trace: Tracer<'_>) -> Result<State, Failure> {
        match &aggregate.final_function {
            Some(function) => self.call(function, &[state.as_deref()], trace),
            None => Ok(state),
        }
    }

    /// A failure comes with the position of its aggregate.
    pub fn add_row(&self, partials: &mut Partials, row: &Row<'_>, trace: Tracer<'_>) -> Result<(), (usize, Failure)> {
        partials.rows += 1;
        partials.built_in.iter_mut().for_each(|fold| fold.add_row(row));
        let value = |operand: &Operand| match operand {
            Operand::Column(column) => row.value(row.table().position(*column)?),
            Operand::Constant(value) => value.clone().map(Into::into),
        };
        for (at, fold) in partials.user.iter_mut().enumerate() {
            let values: Vec<_> = fold.operands.iter().map(value).collect();
            self.advance(&fold.aggregate, &mut fold.state, &values, trace).map_err(|failure| (at, failure))?;
        }
        Ok(())
    }

    /// Takes in what the same aggregates, which all have merge functions, have seen of other rows.
    pub fn merge(&self, partials: &mut Partials, other: Partials, trace: Tracer<'_>) -> Result<(), (usize, Failure)> {
        if partials.rows == 0 {
            *partials = other;
        } else if other.rows > 0 {
            partials.rows += other.rows;
            partials.built_in.iter_mut().zip(&other.built_in).for_each(|(fold, part)| fold.merge(part));
            for (at, (fold, part)) in partials.user.iter_mut().zip(other.user).enumerate() {
                let function = fold.aggregate.merge_function.as_ref().expect("only these are split");
                if fold.state.is_none() && !function.is_called_on_null {
                    fold.state = part.state;
                } else {
                    self.update(function, &mut fold.state, &[part.state], trace).map_err(|failure| (at, failure))?;
                }
            }
        }
        Ok(())
    }

    fn update(
        &self,
        function: &Function,
        state: &mut State,
        values: &[Option<impl AsRef<[u8]>>],
        trace: Tracer<'_>,
    ) -> Result<(), Failure> {
        if function.is_called_on_null || values.iter().all(Option::is_some) {
            let values = values.iter().map(|value| value.as_ref().map(AsRef::as_ref));
            let arguments: Vec<_> = [state.as_deref()].into_iter().chain(values).collect();
            *state = self.call(function, &arguments, trace)?;
        }
        Ok(())
    }
}
