//! The examples of the README and the docs, run as they stand: CQL, `gyre admin` commands and configuration files.

use std::path::{Path, PathBuf};

use gyre_node::config::Cluster;

use crate::harness::{Ring, gyre};

const AS_ADMIN: [&str; 6] = ["--ca", "keys/ca.crt", "--user", "admin", "--password-file", "secrets/admin.password"];
const SHOP: &str = "CREATE KEYSPACE shop WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 1};
    CREATE TABLE shop.orders (customer text, id int, status text, PRIMARY KEY (customer, id));";
const BLOG: &str = "CREATE KEYSPACE blog WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 1};
    USE blog;
    CREATE TABLE post (id int PRIMARY KEY, status text, score int, author text, tags set<text>, attrs map<text, text>,
        title text, reviewed_at timestamp, created_at timestamp);
    CREATE INDEX ON post (status) USING 'sai'; CREATE INDEX ON post (score) USING 'sai';
    CREATE INDEX ON post (author) USING 'sai'; CREATE INDEX ON post (tags) USING 'sai';
    CREATE INDEX ON post (keys(attrs)) USING 'sai'; CREATE INDEX ON post (entries(attrs)) USING 'sai';
    CREATE INDEX ON post (title) USING 'sasi'; CREATE INDEX ON post (reviewed_at) USING 'sai';
    CREATE INDEX ON post (created_at) USING 'sai';
    CREATE TYPE address (city text);
    CREATE TABLE account (id int PRIMARY KEY, balance int, limits map<text, int>, home address);";
const PAGES: &str = "CREATE KEYSPACE hbase WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 1};
    CREATE TABLE hbase.pages (row blob, family text, qualifier blob, version bigint, value blob,
        PRIMARY KEY (row, family, qualifier, version))
    WITH CLUSTERING ORDER BY (family ASC, qualifier ASC, version DESC) AND families = {'contents': 'max_versions = 3'};";

/// What a page takes to be there already.
fn assumed_by(page: &Path) -> &'static str {
    match page.file_stem().and_then(|name| name.to_str()) {
        Some("cli" | "indexes" | "operations") => SHOP,
        Some("cql") => BLOG,
        Some("coprocessors" | "hbase") => PAGES,
        Some("monitoring") => "CREATE ROLE watcher;",
        _ => "",
    }
}

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension().is_some_and(|kind| kind == "md")).chain([root.join("README.md")]);
    let mut pages: Vec<_> = paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect();
    pages.sort();
    pages
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[tokio::test]
async fn every_statement_and_admin_command_succeeds() {
    let mut ring = Ring::configure(2, |cluster| cluster.nodes[1].datacenter = "west".into());
    gyre(ring.scratch().folder(), &["init"]).output().await;
    ring.restart(0..2).await;
    let run = async |command, arguments: &[&str]| {
        let running = ring.command(command, &[&AS_ADMIN, arguments].concat());
        running.input("ada;2;PAID\n").await.finish().await
    };

    let (mut statements, mut commands) = (0, 0);
    for (path, page) in pages() {
        let script: String = blocks(&page, "cql").collect();
        if script.is_empty() {
            continue;
        }
        let outcome = run("cql", &["-e", &format!("{}\n{script}", assumed_by(&path))]).await;
        assert!(outcome.success, "{}: {}", path.display(), outcome.stderr);
        statements += script.matches(';').count();
        for line in blocks(&page, "console").flat_map(str::lines).filter_map(|line| line.strip_prefix("$ gyre admin "))
        {
            let outcome = run("admin", &line.split(' ').collect::<Vec<_>>()).await;
            assert!(outcome.success, "{}: {line}: {}", path.display(), outcome.stderr);
            commands += 1;
        }
        assert!(run("cql", &["-e", "DROP KEYSPACE IF EXISTS shop; DROP KEYSPACE IF EXISTS hbase"]).await.success);
    }
    assert!(statements >= 30 && commands >= 5, "only {statements} statements and {commands} commands were found");
}

#[test]
fn every_configuration_loads() {
    let pages = pages();
    let files: Vec<_> = pages.iter().flat_map(|(_, page)| blocks(page, "toml")).collect();
    assert!(!files.is_empty());
    for file in files {
        Cluster::parse(file, Path::new("")).unwrap_or_else(|error| panic!("{file}\n{error:#}"));
    }
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    let anchor = |heading: &str| -> String {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        kept.flat_map(char::to_lowercase).map(|c| if c == ' ' { '-' } else { c }).collect()
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let prose: String = page.split("```").step_by(2).flat_map(|text| text.split('`').step_by(2)).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_part = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == part);
            let is_there =
                if part.is_empty() { target.exists() } else { std::fs::read_to_string(target).is_ok_and(has_part) };
            if !is_there && !link.contains("://") {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
