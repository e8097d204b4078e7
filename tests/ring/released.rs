//! Data folders that releases have written. Every later release must open each, whole, so none is ever written again.

use std::path::{Path, PathBuf};
use std::process::Command;

use gyre::client::{Client, Contact};
use gyre_node::config::NodeConfig;

use crate::harness::{Cql, Ring, gyre};

/// A member's address is part of its data.
const PORT: u16 = 19_042;

#[tokio::test]
async fn the_folder_of_each_release_opens_whole() {
    let archives = folder().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let archives: Vec<_> = archives.filter(|path| path.extension().is_some_and(|kind| kind == "gz")).collect();
    assert!(!archives.is_empty());
    for archive in archives {
        let mut ring = secured().await;
        tar(&ring, "-xzf", &archive);
        ring.restart([0]).await;
        let client = administrator(&ring).await;
        client.run("USE kept").await;
        assert_eq!(
            client.run("SELECT id, region, status, note, cents, tags, home FROM orders WHERE customer = 'ada'").await,
            [
                "2|north|PAID|null|null|null|null",
                "1|north|PAID|leave at the door|1.50|{'gift', 'rush'}|{city: 'Oslo', zip: 150}"
            ]
        );
        for (query, expected) in [
            ("SELECT total(id) FROM orders WHERE status = 'PAID'", "3"),
            ("SELECT id FROM orders WHERE note LIKE '%the do%'", "1"),
            ("SELECT sum(id) FROM orders WHERE tags CONTAINS 'gift'", "8"),
            ("SELECT total FROM visits", "7"),
            ("SELECT version, value FROM pages", "2|0xbb"),
            ("UPDATE orders SET note = 'x' WHERE customer = 'grace' AND id = 7 IF status = 'NEW'", "true"),
        ] {
            assert_eq!(client.run(query).await, [expected], "{query}");
        }
        client.run("INSERT INTO orders (customer, id) VALUES ('alan', 9)").await;
        assert_eq!(client.run("SELECT status FROM orders WHERE customer = 'alan'").await, ["NEW"]);
        admin(&ring, "restore first kept visits --as kept.restored").await;
        assert_eq!(client.run("SELECT total FROM restored").await, ["5"]);

        let (ca, password_file) = (file(&ring, "keys/ca.crt"), file(&ring, "reader.password"));
        std::fs::write(password_file.as_ref().unwrap(), "kept for tests").unwrap();
        let (host, user) = (ring.address(0).to_string(), Some("reader".into()));
        let reader = Contact { host, ca, user, password_file, cert: None }.connect().await.unwrap();
        assert_eq!(reader.run("SELECT count(*) FROM kept.orders").await, ["4"]);
        assert!(reader.refusal("SELECT * FROM kept.visits").await.1.contains("SELECT"));
    }
}

#[tokio::test]
#[ignore = "writes the folder of a new release"]
async fn write_the_folder_of_this_release() {
    let archive = folder().join(concat!(env!("CARGO_PKG_VERSION"), ".tar.gz"));
    assert!(!archive.exists(), "this release has its folder");
    let mut ring = secured().await;
    ring.restart([0]).await;
    let script = std::fs::read_to_string(folder().join("contents.cql")).unwrap();
    let (flushed, logged) = script.split_once("ADMIN FLUSH kept;").unwrap();
    let cql = async |script| {
        ring.command("cql", &["--ca", "keys/ca.crt", "--cert", "admin.pem", "-e", script]).output().await
    };
    let logged = format!("USE kept; {logged}");
    cql(flushed).await;
    admin(&ring, "flush kept").await;
    admin(&ring, "snapshot first kept").await;
    cql(&logged).await;
    ring.kill(0);
    tar(&ring, "-czf", &archive);
}

/// With new keys each time, so that none is kept with the data.
async fn secured() -> Ring {
    let node = NodeConfig::new("n1", [127, 0, 0, 1].into());
    let node = NodeConfig { cql_port: PORT, peer_port: PORT, thrift_port: Some(0), http_port: Some(0), ..node };
    let ring = Ring::configure(1, |cluster| cluster.nodes = vec![node]);
    gyre(ring.scratch().folder(), &["init"]).output().await;
    gyre(ring.scratch().folder(), &["issue", "client", "admin"]).output().await;
    ring
}

async fn administrator(ring: &Ring) -> Client {
    let (host, ca, cert) = (ring.address(0).to_string(), file(ring, "keys/ca.crt"), file(ring, "admin.pem"));
    Contact { host, ca, cert, user: None, password_file: None }.connect().await.unwrap()
}

async fn admin(ring: &Ring, verb: &str) {
    let arguments = format!("--ca keys/ca.crt --cert admin.pem {verb}");
    ring.command("admin", &arguments.split(' ').collect::<Vec<_>>()).output().await;
}

fn tar(ring: &Ring, action: &str, archive: &Path) {
    let mut tar = Command::new("tar");
    assert!(
        tar.arg(action).arg(archive).arg("data/n1").current_dir(ring.scratch().folder()).status().unwrap().success()
    );
}

fn file(ring: &Ring, name: &str) -> Option<PathBuf> {
    Some(ring.scratch().folder().join(name))
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released")
}
