//! Running a statement only to look at it: it may change nothing, and its trace is handed back instead of stored.

use gyre_cql::Error;
use gyre_cql::ast::Statement;
use gyre_cql::message::{Parameters, Request, Response, Rows, Values};
use gyre_model::Consistency;

use crate::trace::Timeline;
use crate::{Coordinator, Session};

pub struct Exploration {
    /// The first page.
    pub rows: Result<Rows, Error>,
    pub warnings: Vec<String>,
    pub timeline: Timeline,
}

impl Coordinator {
    pub async fn explore(&self, session: &Session, text: &str, consistency: Consistency, max_rows: u32) -> Exploration {
        let mut context = self.begin_as(session.caller, consistency, true);
        let rows = async {
            check_read_only(text, consistency)?;
            let parameters = Parameters { page_size: Some(max_rows), ..Parameters::at(consistency) };
            let request = Request::Query { text: text.to_owned(), values: Values::default(), parameters };
            match self.answer(session, &request, &context).await? {
                Response::Rows(rows) => Ok(rows),
                _ => unreachable!("a statement that reads is answered with rows"),
            }
        };
        let rows = rows.await;
        let timeline = context.trace.as_ref().expect("it is traced").timeline(&context);
        Exploration { rows, warnings: context.take_warnings(), timeline }
    }
}

fn check_read_only(text: &str, consistency: Consistency) -> Result<(), Error> {
    if consistency.is_serial() {
        return Err(Error::Invalid(format!("A read at {consistency} may finish another's write: use QUORUM")));
    }
    match gyre_cql::parse(text)?.statement {
        Statement::Select(_) | Statement::Explain(_) | Statement::Describe(_) => Ok(()),
        _ => Err(Error::Unauthorized("Only SELECT, EXPLAIN and DESCRIBE run here: use `gyre cql` for the rest".into())),
    }
}
