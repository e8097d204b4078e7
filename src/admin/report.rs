//! What a verb has to say when it is done, as tables for people or as JSON for programs.

use anyhow::Result;
use gyre_model::types::json;
use indicatif::HumanBytes;
use serde_json::{Map, Value, json};

use super::views::{indexes, snapshots, status};
use crate::client::{Answer, Client, Column, Row};
use crate::table::Align::{Left, Right};
use crate::table::Table;

pub enum Report {
    /// A sentence.
    Done(String),
    /// A sentence, and the name of the snapshot.
    Taken(String, String),
    /// A sentence, and a row for each table.
    Repaired(String, Answer),
    Status,
    Indexes,
    Snapshots,
}

impl Report {
    pub async fn text(self, client: &Client) -> Result<String> {
        Ok(match self {
            Self::Done(sentence) | Self::Taken(sentence, _) => sentence + "\n",
            Self::Repaired(sentence, answer) => {
                let mut table =
                    Table::new([("keyspace", Left), ("table", Left), ("mended rows", Right), ("sent", Right)]);
                for mut row in answer.text_rows() {
                    row[3] = HumanBytes(row[3].parse()?).to_string();
                    table.push(row);
                }
                format!("{table}{sentence}\n")
            }
            Self::Status => status(client).await?,
            Self::Indexes => indexes(client).await?,
            Self::Snapshots => snapshots(client).await?,
        })
    }

    pub async fn json(self, client: &Client) -> Result<Value> {
        Ok(match self {
            Self::Done(sentence) => json!({ "message": sentence }),
            Self::Taken(sentence, name) => json!({ "message": sentence, "snapshot": name }),
            Self::Repaired(sentence, answer) => json!({ "message": sentence, "tables": objects(answer)? }),
            Self::Status => views(client, &["nodes", "moves", "damage"]).await?,
            Self::Indexes => views(client, &["indexes"]).await?,
            Self::Snapshots => views(client, &["snapshots"]).await?,
        })
    }
}

/// The whole of each table of `system_views`, under its name.
async fn views(client: &Client, names: &[&str]) -> Result<Value> {
    let mut views = Map::new();
    for &name in names {
        let mut answer = client.query(&format!("SELECT * FROM system_views.{name}")).await?;
        answer.print_warnings();
        views.insert(name.into(), objects(answer)?);
    }
    Ok(views.into())
}

/// In the order of the rows' keys.
fn objects(Answer { columns, mut rows, .. }: Answer) -> Result<Value> {
    let field = |(column, value): (&Column, Option<bytes::Bytes>)| {
        let mut text = String::new();
        json::write(&column.cql_type, value.as_deref(), &mut text);
        Ok((column.name.clone(), serde_json::from_str::<Value>(&text)?))
    };
    rows.sort();
    rows.into_iter().map(|row: Row| columns.iter().zip(row).map(field).collect::<Result<Value>>()).collect()
}
