//! The Rust driver, with default settings. It needs the ring that `clients/run` starts.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::observability::tracing::TracingInfo;
use scylla::statement::Statement;
use scylla::statement::batch::Batch;
use scylla::{DeserializeValue, SerializeValue};

#[derive(Debug, PartialEq, DeserializeValue, SerializeValue)]
struct Address {
    street: String,
    zip: i32,
}

fn address() -> Address {
    Address { street: "Main".into(), zip: 7 }
}

fn customers() -> Vec<String> {
    (10..40).map(|n| format!("rust-{n}")).collect()
}

/// Also writes the orders, in one batch of prepared statements.
async fn connect() -> Result<Session> {
    let host = std::env::var("GYRE_HOST").context("GYRE_HOST names a node: use clients/run")?;
    let session = SessionBuilder::new().known_node(host).use_keyspace("shop", false).build().await?;
    let insert = "INSERT INTO orders (customer, number, status, tags, ship_to) VALUES (?, 1, 'rust', ?, ?)";
    let (insert, mut batch) = (session.prepare(insert).await?, Batch::default());
    let orders: Vec<_> = customers().into_iter().map(|customer| (customer, vec!["a", "b"], address())).collect();
    orders.iter().for_each(|_| batch.append_statement(insert.clone()));
    session.batch(&batch, orders).await?;
    Ok(session)
}

/// The trace of a query that has one value, and the nodes whose events name the index.
async fn trace(session: &Session, query: &str, value: &str) -> Result<(TracingInfo, BTreeSet<IpAddr>)> {
    let mut select = session.prepare(query).await?;
    select.set_tracing(true);
    let id = session.execute_unpaged(&select, (value,)).await?.tracing_id().context("it was traced")?;
    let trace = session.get_tracing_info(&id).await?;
    let searches =
        trace.events.iter().filter(|event| event.activity.as_ref().is_some_and(|text| text.contains("by_status")));
    let sources = searches.filter_map(|event| event.source).collect();
    Ok((trace, sources))
}

#[tokio::test]
async fn sees_every_node() -> Result<()> {
    let session = connect().await?;
    assert_eq!(session.get_cluster_state().get_nodes_info().iter().filter(|node| node.is_connected()).count(), 3);
    Ok(())
}

#[tokio::test]
async fn reads_back_the_batch() -> Result<()> {
    let select = "SELECT tags, ship_to FROM orders WHERE customer = 'rust-10'";
    let rows = connect().await?.query_unpaged(select, ()).await?.into_rows_result()?;
    assert_eq!(rows.single_row::<(Vec<&str>, Address)>()?, (vec!["a", "b"], address()));
    Ok(())
}

#[tokio::test]
async fn pages() -> Result<()> {
    let select = Statement::new("SELECT customer FROM orders WHERE status = ?").with_page_size(7);
    let session = connect().await?;
    let rows = session.query_iter(select, ("rust",)).await?.rows_stream::<(String,)>()?;
    let mut found: Vec<_> = rows.map_ok(|(customer,)| customer).try_collect().await?;
    found.sort();
    assert_eq!(found, customers());
    Ok(())
}

#[tokio::test]
async fn a_keyed_index_query_goes_straight_to_its_replica() -> Result<()> {
    let session = connect().await?;
    for customer in customers() {
        let select = "SELECT number FROM orders WHERE customer = ? AND status = 'rust'";
        let (trace, sources) = trace(&session, select, &customer).await?;
        assert_eq!(sources, [trace.coordinator.context("it has a coordinator")?].into());
    }
    Ok(())
}

#[tokio::test]
async fn an_unkeyed_index_query_is_traced_on_every_node() -> Result<()> {
    let (trace, sources) = trace(&connect().await?, "SELECT * FROM orders WHERE status = ?", "rust").await?;
    assert_eq!(trace.parameters.context("it has parameters")?["nodes_touched"], "3");
    assert_eq!(sources.len(), 3);
    Ok(())
}

#[tokio::test]
async fn reads_and_changes_the_schema() -> Result<()> {
    let session = connect().await?;
    session.query_unpaged("CREATE TABLE rust_made (k int PRIMARY KEY)", ()).await?;
    let state = session.get_cluster_state();
    let shop = state.get_keyspace("shop").context("the keyspace is known")?;
    assert_eq!(shop.tables["orders"].clustering_key, ["number"]);
    assert_eq!(shop.tables["rust_made"].partition_key, ["k"]);
    assert_eq!(shop.user_defined_types["address"].field_types.len(), 2);
    Ok(())
}

#[tokio::test]
async fn logs_in_to_a_secured_ring() -> Result<()> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(std::env::var("GYRE_CA")?)?)?;
    let tls = ClientConfig::builder_with_provider(gyre_node::keys::provider()).with_safe_default_protocol_versions()?;
    let session = SessionBuilder::new()
        .known_node(std::env::var("GYRE_SECURED_HOST")?)
        .tls_context(Some(Arc::new(tls.with_root_certificates(roots).with_no_client_auth())))
        .user("app", std::env::var("GYRE_PASSWORD")?)
        .build()
        .await?;
    let notes = session.query_unpaged("SELECT note FROM vault.notes", ()).await?.into_rows_result()?;
    assert_eq!(notes.single_row::<(&str,)>()?, ("hello",));
    let refusal = session.query_unpaged("TRUNCATE vault.notes", ()).await.err().context("it is refused")?;
    assert!(refusal.to_string().contains("no MODIFY permission"), "{refusal}");
    Ok(())
}
