//! Roles and permissions: what each statement needs, and that a change holds at once on every node.

use gyre_cql::Error;
use gyre_cql::ast::BatchKind;
use gyre_cql::message::{BatchEntry, Parameters, Request, Response, Values};
use gyre_hbase::{Change, Edit, Get, Hbase, Scan};
use gyre_model::Consistency::Quorum;
use gyre_model::access::{Caller, Secret};
use gyre_model::schema::Family;

use crate::world::{Client, World, simulate};

const SIMPLE: &str = "WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}";

/// A ring with the table `ks.t`, and clients on different nodes for the superuser `admin` and for `ann`.
pub async fn start() -> (World, Client, Client) {
    let world = World::new(1, 3);
    world.create_keyspace(3).await;
    let unchecked = world.client(0, Quorum);
    unchecked.coordinator.appoint_administrator("admin", &Secret(String::new())).await.unwrap();
    let admin = client(&world, 0, "admin");
    run_all(&admin, "CREATE TABLE t (k int PRIMARY KEY, v int); CREATE ROLE ann WITH LOGIN = true").await;
    let ann = client(&world, 2, "ann");
    (world, admin, ann)
}

pub fn client(world: &World, node: usize, role: &str) -> Client {
    let mut client = world.client(node, Quorum);
    client.session.caller = Caller::Role(world.metadata().roles.named(role).unwrap().id);
    client
}

async fn run_all(client: &Client, statements: &str) {
    for statement in statements.split("; ") {
        client.run(statement).await;
    }
}

async fn assert_refused(client: &Client, statements: &str) {
    for statement in statements.split("; ") {
        let outcome = client.try_run(statement).await;
        assert!(matches!(outcome, Err(Error::Unauthorized(_))), "{statement}: {outcome:?}");
    }
}

#[test]
fn each_statement_needs_exactly_its_permissions() {
    let create_keyspace = format!("CREATE KEYSPACE other {SIMPLE}");
    let cases: &[(&str, &[&str], &str)] = &[
        ("SELECT * FROM t", &["SELECT"], "t"),
        ("EXPLAIN SELECT * FROM t", &["SELECT"], "t"),
        ("INSERT INTO t (k, v) VALUES (1, 1)", &["MODIFY"], "t"),
        ("UPDATE t SET v = 2 WHERE k = 1 IF v = 1", &["MODIFY", "SELECT"], "t"),
        ("BEGIN BATCH DELETE FROM t WHERE k = 1 APPLY BATCH", &["MODIFY"], "KEYSPACE ks"),
        ("BEGIN BATCH INSERT INTO t (k) VALUES (1) IF NOT EXISTS APPLY BATCH", &["MODIFY", "SELECT"], "ALL KEYSPACES"),
        ("TRUNCATE t", &["MODIFY"], "t"),
        ("ALTER TABLE t ADD w int", &["ALTER"], "t"),
        ("CREATE INDEX by_v ON t (v)", &["ALTER"], "t"),
        ("ADMIN REBUILD INDEX t by_v", &["ALTER"], "t"),
        ("DROP INDEX by_v", &["ALTER"], "t"),
        ("ADMIN FLUSH ks.t", &["ALTER"], "t"),
        ("ADMIN LOCAL COMPACT ks", &["ALTER"], "KEYSPACE ks"),
        ("ADMIN REPAIR", &["ALTER"], "ALL KEYSPACES"),
        ("CREATE TYPE place (zip int)", &["CREATE"], "ALL TABLES IN KEYSPACE ks"),
        ("ALTER TYPE place ADD street text", &["ALTER"], "ALL TABLES IN KEYSPACE ks"),
        ("DROP TYPE place", &["DROP"], "ALL TABLES IN KEYSPACE ks"),
        ("CREATE TABLE u (k int PRIMARY KEY)", &["CREATE"], "KEYSPACE ks"),
        ("ALTER KEYSPACE ks WITH durable_writes = false", &["ALTER"], "KEYSPACE ks"),
        (&create_keyspace, &["CREATE"], "ALL KEYSPACES"),
        ("CREATE ROLE bob", &["CREATE"], "ALL ROLES"),
        ("ALTER ROLE staff WITH LOGIN = true", &["ALTER"], "ROLE staff"),
        ("GRANT staff TO bob", &["AUTHORIZE"], "ROLE staff"),
        ("GRANT SELECT ON t TO staff", &["AUTHORIZE", "SELECT"], "t"),
        ("REVOKE SELECT ON t FROM staff", &["AUTHORIZE", "SELECT"], "t"),
        ("LIST ALL OF staff", &["DESCRIBE"], "ROLE staff"),
        ("LIST ALL", &["DESCRIBE"], "ALL ROLES"),
        ("DROP ROLE staff", &["DROP"], "ALL ROLES"),
        ("DROP TABLE t", &["DROP"], "KEYSPACE ks"),
        ("DROP KEYSPACE ks", &["DROP"], "ALL KEYSPACES"),
    ];
    simulate(async {
        let (_world, admin, ann) = start().await;
        admin.run("CREATE ROLE staff").await;
        for (statement, needed, resource) in cases {
            for missing in *needed {
                run_all(&admin, &format!("GRANT ALL ON {resource} TO ann; REVOKE {missing} ON {resource} FROM ann"))
                    .await;
                assert_refused(&ann, statement).await;
            }
            let (revoke, needed) = (format!("REVOKE ALL ON {resource} FROM ann"), needed.join(", "));
            run_all(&admin, &format!("{revoke}; GRANT {needed} ON {resource} TO ann")).await;
            ann.run(statement).await;
            admin.run(&revoke).await;
        }
    });
}

#[test]
fn no_permission_makes_a_superuser() {
    simulate(async {
        let (_world, admin, ann) = start().await;
        run_all(&admin, "GRANT ALL ON ALL KEYSPACES TO ann; GRANT ALL ON ALL ROLES TO ann").await;
        run_all(&ann, "CREATE ROLE deputy; ALTER ROLE ann WITH PASSWORD = 'new'").await;
        admin.run("GRANT admin TO deputy").await;
        let attempts = "CREATE USER bob SUPERUSER; ALTER ROLE ann WITH SUPERUSER = true; GRANT admin TO ann; \
                        GRANT deputy TO ann; ALTER ROLE deputy WITH PASSWORD = 'x' AND LOGIN = true; DROP ROLE admin; \
                        ADMIN SNAPSHOT s; ADMIN RESTORE SNAPSHOT s; ADMIN DELETE SNAPSHOT s; ADMIN DECOMMISSION n1; \
                        ADMIN REMOVE n1 FORCE; ADMIN ACCEPT LOSS ks.t";
        assert_refused(&ann, attempts).await;

        assert_refused(&admin, "ALTER ROLE admin WITH SUPERUSER = false").await;
        for statement in ["DROP ROLE admin", "ALTER ROLE admin WITH LOGIN = false", "GRANT deputy TO admin"] {
            assert!(matches!(admin.try_run(statement).await, Err(Error::Invalid(_))), "{statement}");
        }
        admin.run("GRANT deputy TO ann").await;
        ann.run("ADMIN SNAPSHOT s").await;
    });
}

#[test]
fn a_revoke_holds_at_once_for_prepared_statements_and_batches() {
    simulate(async {
        let (_world, admin, ann) = start().await;
        let send = async |request| ann.coordinator.handle(&ann.session, request, false).await.result;
        let prepare = Request::Prepare { text: "INSERT INTO t (k) VALUES (1)".into(), keyspace: None };
        let Ok(Response::Prepared(prepared)) = send(prepare).await else { panic!("anybody may prepare") };
        let (id, values, parameters) = (prepared.id, Values::default(), Parameters::at(Quorum));
        let entries = vec![(BatchEntry::Prepared(id), values.clone())];
        let batch = Request::Batch { kind: BatchKind::Logged, entries, parameters: parameters.clone() };
        let requests = [Request::Execute { id, values, parameters }, batch];
        for (change, is_allowed) in [
            ("CREATE ROLE staff; CREATE ROLE writers; GRANT writers TO staff; GRANT MODIFY ON t TO writers", false),
            ("GRANT staff TO ann", true),
            ("REVOKE writers FROM staff", false),
            ("GRANT writers TO staff; TRUNCATE t", true),
            ("ALTER ROLE ann WITH LOGIN = false", false),
            ("ALTER ROLE ann WITH LOGIN = true", true),
            ("DROP ROLE writers; CREATE ROLE writers; GRANT MODIFY ON t TO writers", false),
            ("GRANT MODIFY ON t TO ann", true),
            ("DROP TABLE t; CREATE TABLE t (k int PRIMARY KEY, v int)", false),
            ("DROP ROLE ann; CREATE USER ann SUPERUSER", false),
        ] {
            run_all(&admin, change).await;
            for request in requests.clone() {
                match send(request).await {
                    Ok(_) if is_allowed => {}
                    Err(Error::Unauthorized(_)) if !is_allowed => {}
                    outcome => panic!("after {change}: {outcome:?}"),
                }
            }
        }
        assert_refused(&ann, "USE ks; DESCRIBE KEYSPACES; LIST ROLES").await;
    });
}

#[test]
fn a_creator_holds_what_it_creates_and_lists_show_no_more_than_is_due() {
    simulate(async {
        let (_world, admin, ann) = start().await;
        let grants = "CREATE ROLE staff; CREATE ROLE \"All\"; GRANT staff TO ann; GRANT \"All\" TO staff; \
                      GRANT CREATE ON KEYSPACE ks TO staff; GRANT SELECT ON ALL KEYSPACES TO \"All\"";
        run_all(&admin, grants).await;
        run_all(&ann, "CREATE TABLE u (k int PRIMARY KEY); INSERT INTO u (k) VALUES (1)").await;
        ann.run("CREATE TABLE IF NOT EXISTS t (k int PRIMARY KEY)").await;
        assert_refused(&ann, "INSERT INTO t (k) VALUES (1); LIST ROLES OF admin").await;

        let names = async |client: &Client, list| {
            client.run(list).await.iter().map(|line| line.split('\'').nth(1).unwrap().to_owned()).collect::<Vec<_>>()
        };
        assert_eq!(names(&admin, "LIST ROLES").await, ["All", "admin", "ann", "staff"]);
        assert_eq!(names(&ann, "LIST ROLES").await, ["All", "ann", "staff"]);
        assert_eq!(names(&ann, "LIST ROLES OF ann NORECURSIVE").await, ["ann", "staff"]);
        assert_eq!(admin.run("LIST USERS").await, ["'admin', true, 'ALL'", "'ann', false, 'ALL'"]);
        let own = "'ann', 'ann', '<table ks.u>', 'SELECT'";
        assert_eq!(ann.run("LIST SELECT ON u OF ann").await, ["'All', 'All', '<all keyspaces>', 'SELECT'", own]);
        assert_eq!(ann.run("LIST SELECT ON u OF ann NORECURSIVE").await, [own]);
    });
}

#[test]
fn a_node_that_was_down_learns_of_a_revoke() {
    simulate(async {
        let (mut world, admin, ann) = start().await;
        admin.run("GRANT SELECT ON t TO ann").await;
        ann.run("SELECT * FROM t").await;
        world.cut_power(2);
        admin.run("REVOKE SELECT ON t FROM ann").await;
        world.start(2);
        world.settle().await;
        assert_refused(&client(&world, 2, "ann"), "SELECT * FROM t").await;
    });
}

#[test]
fn hbase_calls_need_the_same_permissions_and_scanners_are_private() {
    simulate(async {
        let (world, admin, ann) = start().await;
        let service = Hbase::new(world.client(2, Quorum).coordinator);
        let (own, other) = (service.serving(ann.session), service.serving(admin.session.clone()));
        let put = |row| vec![Change { row, edits: vec![Edit::Put(b"f:q", b"v")] }];
        let families = [("f".into(), Family::default())];
        assert!(own.create_table(b"t", &families).await.is_err());
        other.create_table(b"t", &families).await.unwrap();
        let get = Get { rows: vec![b"a".into()], columns: Vec::new(), before: None, versions: 1 };
        for (granted, expected) in [
            ("DROP", [false; 5]),
            ("SELECT", [true, true, false, false, false]),
            ("MODIFY", [false, false, true, false, false]),
            ("ALTER, MODIFY, SELECT", [true; 5]),
        ] {
            run_all(&admin, &format!("REVOKE ALL ON hbase.t FROM ann; GRANT {granted} ON hbase.t TO ann")).await;
            let outcomes = [
                own.get(b"t", &get).await.is_ok(),
                own.open_scanner(b"t", &Scan::default()).is_ok(),
                own.mutate(b"t", put(b"a"), None).await.is_ok(),
                own.increment(b"t", b"b", b"f:n", 1).await.is_ok(),
                own.compact(b"t", false).await.is_ok(),
            ];
            assert_eq!(outcomes, expected, "with {granted}");
        }

        let scanner = own.open_scanner(b"t", &Scan::default()).unwrap();
        assert!(other.next_rows(scanner, 1).await.is_err() && other.close_scanner(scanner).is_err());
        assert_eq!(own.next_rows(scanner, 1).await.unwrap().len(), 1);
        admin.run("REVOKE SELECT ON hbase.t FROM ann").await;
        assert!(own.next_rows(scanner, 1).await.unwrap_err().to_string().contains("no SELECT permission"));
    });
}
