//! How answers and traces look.

use std::collections::BTreeSet;

use uuid::Uuid;

use crate::client::{Answer, Trace};
use crate::table::{Align, Table, counted};

/// One page of an answer, after `earlier` rows.
pub fn page(answer: &Answer, earlier: usize, is_last: bool, expand: bool) -> String {
    if answer.columns.is_empty() {
        return String::new();
    }
    if let Some(statement) = described_statement(answer) {
        return answer.text_rows().map(|row| format!("{}\n\n", row[statement])).collect();
    }
    let mut text = if expand {
        answer
            .text_rows()
            .zip(earlier + 1..)
            .map(|(row, number)| format!("\n{}", expanded(answer, row, number)))
            .collect()
    } else if answer.rows.is_empty() && earlier > 0 {
        String::new()
    } else {
        format!("\n{}", Table::of(answer))
    };
    if is_last {
        text += &format!("\n({})\n", counted(earlier + answer.rows.len(), "row"));
    }
    text
}

pub fn trace(id: Uuid, trace: &Trace) -> String {
    let mut table = Table::new([("node", Align::Left), ("µs", Align::Right), ("activity", Align::Left)]);
    let mut shown = BTreeSet::new();
    // The nodes come in the order in which they joined in, so the coordinator is first.
    for node in trace.events.iter().map(|event| &event.node).filter(|&node| shown.insert(node)) {
        for (position, event) in trace.events.iter().filter(|event| event.node == *node).enumerate() {
            table.push([
                if position == 0 { node } else { "" },
                &event.elapsed.as_micros().to_string(),
                &event.activity,
            ]);
        }
    }
    let touched = match trace.nodes_touched {
        Some(count) if count > 0 => format!("Nodes touched: {count}. "),
        _ => String::new(),
    };
    format!("\nTrace {id}\n\n{table}\n{touched}Took {} µs.\n", trace.duration.as_micros())
}

/// The column with the schema's text, if this answers a DESCRIBE.
fn described_statement(answer: &Answer) -> Option<usize> {
    let names = answer.columns.iter().map(|column| column.name.as_str());
    names.eq(["keyspace_name", "type", "name", "create_statement"]).then_some(3)
}

fn expanded(answer: &Answer, row: Vec<String>, number: usize) -> Table {
    let mut table = Table::new([("row", Align::Left), (&*number.to_string(), Align::Left)]);
    answer.columns.iter().zip(&row).for_each(|(column, value)| table.push([&column.name, value]));
    table
}
