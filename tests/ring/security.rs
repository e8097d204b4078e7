//! A ring that `gyre init` has secured: getting in, what a role may see, and where passwords must not show.

use gyre::client::{Client, Contact};
use scylla::errors::DbError;

use crate::harness::{Cql, Ring, Running, gyre};

const AS_ADMIN: &str = "--ca keys/ca.crt --user admin --password-file secrets/admin.password";
const PASSWORD: &str = "it's hunter2";
const CREATE_ANN: &str = "CREATE ROLE ann WITH LOGIN = true AND PASSWORD = 'it''s hunter2'";
const HARMLESS: &str = "SELECT key FROM system.local";

async fn secured(nodes: u8) -> Ring {
    let mut ring = Ring::configure(nodes, |_| {});
    offline(&ring, "init").output().await;
    // As Notepad saves it.
    std::fs::write(ring.scratch().folder().join("ann.password"), format!("\u{feff}{PASSWORD}\r\n")).unwrap();
    ring.restart(0..nodes.into()).await;
    ring
}

fn offline(ring: &Ring, arguments: &str) -> Running {
    gyre(ring.scratch().folder(), &arguments.split(' ').collect::<Vec<_>>())
}

fn cql(ring: &Ring, options: &str, statement: &str) -> Running {
    ring.command("cql", &options.split_whitespace().chain(["-e", statement]).collect::<Vec<_>>())
}

async fn log_in(ring: &Ring, node: usize, user: &str) -> Client {
    let file = |name: &str| Some(ring.scratch().folder().join(name));
    let password_file = file(if user == "admin" { "secrets/admin.password" } else { "ann.password" });
    let (host, ca) = (ring.address(node).to_string(), file("keys/ca.crt"));
    Contact { host, ca, user: Some(user.into()), password_file, cert: None }.connect().await.unwrap()
}

#[tokio::test]
async fn only_a_password_or_a_client_certificate_gets_in() {
    let mut ring = secured(1).await;
    cql(&ring, AS_ADMIN, CREATE_ANN).output().await;
    for role in ["ann", "nobody"] {
        offline(&ring, &format!("issue client {role}")).output().await;
    }
    for (options, expected) in [
        ("", "add --ca"),
        ("--ca keys/ca.crt", "add --user"),
        ("--ca keys/ca.crt --user ann", "use --password-file"),
        ("--ca keys/ca.crt --user admin --password-file ann.password", "the user or the password is wrong"),
        ("--ca keys/n1/client-ca.crt --cert ann.pem", "not from the authority at --ca"),
        ("--ca keys/ca.crt --cert nobody.pem", "role does not exist"),
        ("--ca keys/ca.crt --cert keys/n1/node.pem", "refuses the certificate"),
    ] {
        let error = cql(&ring, options, HARMLESS).error().await;
        assert!(error.contains(expected), "{options}: {error}");
    }
    let users = cql(&ring, "--ca keys/ca.crt --cert ann.pem", "LIST USERS").output().await;
    assert!(users.contains("ann") && !users.contains("admin"), "{users}");

    // The first password stops working, also after a restart with the keys that hold its hash.
    let recover = "admin --ca keys/ca.crt --recover --new-password-file ann.password";
    ring.command("password", &recover.split(' ').collect::<Vec<_>>()).output().await;
    ring.stop(0).await;
    ring.restart([0]).await;
    cql(&ring, AS_ADMIN, HARMLESS).error().await;
    cql(&ring, "--ca keys/ca.crt --user admin --password-file ann.password", HARMLESS).output().await;

    ring.stop(0).await;
    assert!(offline(&ring, "init").error().await.contains("may hold a ring's only authority"));
    std::fs::write(ring.scratch().config_file(), ring.scratch().cluster.to_toml().unwrap()).unwrap();
    assert!(offline(&ring, "node n1").error().await.contains("put its [security] section back"));
}

#[tokio::test]
async fn a_role_sees_its_own_traces_and_nobody_sees_a_password() {
    let ring = secured(2).await;
    let mut admin = log_in(&ring, 0, "admin").await;
    admin.traced(CREATE_ANN).await;
    let mut ann = log_in(&ring, 1, "ann").await;
    ann.tracing = true;
    let (_, typo) = ann.refusal("ALTER ROLE ann WITH PASSWORD 'hunter2'").await;
    ann.tracing = false;
    assert!(!ann.traced(HARMLESS).await.1.events.is_empty());

    let sessions = "SELECT session_id, parameters FROM system_traces.sessions";
    let (all, own) = (admin.run(sessions).await, ann.run(sessions).await);
    assert_eq!((all.len(), own.len()), (3, 2));
    let (foreign, _) =
        all.iter().find(|row| row.contains("CREATE ROLE ann [hidden]")).unwrap().split_once('|').unwrap();
    let count = format!("SELECT count(*) FROM system_traces.events WHERE session_id = {foreign}");
    assert_eq!(ann.run(&count).await, ["0"]);
    let code_log = "SELECT message FROM system_views.coprocessor_log";
    admin.run("GRANT SELECT ON system_views.coprocessor_log TO ann").await;
    assert_eq!(ann.refusal(code_log).await.0, DbError::Unauthorized);
    admin.run("GRANT SELECT ON KEYSPACE system_traces TO ann").await;
    assert_ne!(ann.run(&count).await, ["0"]);
    ann.run(code_log).await;
    admin.run("REVOKE SELECT ON system_views.coprocessor_log FROM ann").await;

    let hashes = "SELECT salted_hash FROM system_auth.roles WHERE role = 'ann'";
    for closed in
        [hashes, "SELECT * FROM system_views.nodes", "SELECT * FROM system.hints", "SELECT * FROM system.paxos"]
    {
        assert_eq!(ann.refusal(closed).await.0, DbError::Unauthorized, "{closed}");
    }
    admin.run("GRANT SELECT ON ALL KEYSPACES TO ann").await;
    assert_eq!(ann.run(hashes).await, ["null"]);
    let grants = ann.run("SELECT resource, permissions FROM system_auth.role_permissions WHERE role = 'ann'").await;
    assert_eq!(grants, ["data|{'SELECT'}", "data/system_traces|{'SELECT'}"]);
    let hash = admin.run(hashes).await.remove(0);
    admin.run(&format!("CREATE USER bob WITH HASHED PASSWORD '{hash}'")).await;
    log_in(&ring, 1, "bob").await.run(HARMLESS).await;

    let events = admin.run("SELECT activity FROM system_traces.events").await;
    let shown = [all.concat(), events.concat(), typo, ring.log(0), ring.log(1)].concat();
    assert!(!shown.contains("hunter2") && !shown.contains(&hash), "{shown}");
}

#[tokio::test]
async fn an_open_ring_says_how_to_get_roles_and_keeps_its_data_when_it_does() {
    let mut ring = Ring::start(1).await;
    let client = ring.client(0).await;
    for statement in [CREATE_ANN, "LIST ROLES", "GRANT SELECT ON ALL KEYSPACES TO ann"] {
        let (kind, message) = client.refusal(statement).await;
        assert!(kind == DbError::Unauthorized && message.contains("`gyre init`"), "{message}");
    }
    client.keyspace("k", 1).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY)").await;
    client.run("INSERT INTO t (k) VALUES (7)").await;
    ring.stop(0).await;
    offline(&ring, "init").output().await;
    ring.restart([0]).await;
    assert_eq!(log_in(&ring, 0, "admin").await.run("SELECT k FROM k.t").await, ["7"]);
}
