//! Who may create and call code, and what hooks know of roles.

use gyre_hbase::{Hbase, Scan};

use super::endpoints::TOTAL;
use super::*;
use crate::access::{client, start};
use crate::hbase::{TABLE, filtered};
use crate::world::simulate;

#[test]
fn functions_and_aggregates_need_cassandras_permissions() {
    simulate(async {
        let (_world, admin, ann) = start().await;
        run_all(&admin, &format!("{TOTAL} GRANT SELECT ON t TO ann; GRANT MODIFY ON t TO ann")).await;
        let function =
            |head: &str| format!("CREATE {head} CALLED ON NULL INPUT RETURNS int LANGUAGE lua AS 'return 0'");
        for (statement, grant) in [
            ("SELECT total(v) FROM t".into(), "EXECUTE ON FUNCTION total(int)"),
            (function("FUNCTION own(l frozen<list<int>>)"), "CREATE ON ALL FUNCTIONS IN KEYSPACE ks"),
            ("CREATE AGGREGATE g(int) SFUNC plus STYPE int".into(), "EXECUTE ON FUNCTION plus(int, int)"),
            (function("OR REPLACE FUNCTION plus(a int, b int)"), "ALTER ON FUNCTION plus(int, int)"),
            ("DROP AGGREGATE total".into(), "DROP ON FUNCTION total(int)"),
        ] {
            assert_refused(&ann, &statement, &format!("no {} permission", grant.split(' ').next().unwrap())).await;
            admin.run(&format!("GRANT {grant} TO ann")).await;
            ann.run(&statement).await;
        }
        ann.run("INSERT INTO t (k) VALUES (own([]))").await;
        admin.run("REVOKE EXECUTE ON FUNCTION own(frozen<list<int>>) FROM ann").await;
        assert_refused(&ann, "BEGIN BATCH INSERT INTO t (k) VALUES (own([])) APPLY BATCH", "no EXECUTE").await;
        assert_refused(&ann, "CREATE AGGREGATE h(int) SFUNC plus STYPE int INITCOND own([])", "no EXECUTE").await;
    });
}

#[test]
fn only_a_superuser_makes_observers_and_their_hooks_know_the_role() {
    simulate(async {
        let (world, admin, ann) = start().await;
        let script = "CREATE TABLE readers (role text, k int, PRIMARY KEY (role, k)); GRANT ALL ON t TO ann;
            INSERT INTO t (k) VALUES (1); INSERT INTO t (k) VALUES (2); INSERT INTO readers (role, k) VALUES ('ann', 2)";
        run_all(&admin, script).await;
        let code = "function after_scan(row) \
            return #db.query('SELECT k FROM readers WHERE role = ? AND k = ?', request.role, row.k) > 0 end";
        assert_refused(&ann, &format!("CREATE OBSERVER rule ON t LANGUAGE lua AS $${code}$$"), "Only a superuser")
            .await;
        observe(&admin, "rule", "t", code).await;
        assert_refused(&ann, "DROP OBSERVER rule", "Only a superuser").await;
        assert_refused(&ann, "SELECT * FROM readers", "no SELECT").await;
        assert_eq!(ann.run("SELECT k FROM t").await, ["2"]);
        assert!(client(&world, 1, "admin").run("SELECT k FROM t").await.is_empty());
    });
}

#[test]
fn an_observer_of_all_keyspaces_is_not_dropped_with_its_own_by_another_role() {
    simulate(async {
        let (_world, admin, ann) = start().await;
        admin.run("GRANT DROP ON KEYSPACE ks TO ann").await;
        observe(&admin, "audit", "SCHEMA", "function after_change(change) log.info(change.name) end").await;
        assert_refused(&ann, "DROP KEYSPACE ks", "Only a superuser").await;
        admin.run("DROP OBSERVER audit").await;
        ann.run("DROP KEYSPACE ks").await;
    });
}

#[test]
fn a_thrift_client_has_its_role_too() {
    simulate(async {
        let (_world, admin, ann) = start().await;
        let hbase = Hbase::new(ann.coordinator.clone());
        hbase.create_table(TABLE, &[("f".into(), Default::default())]).await.unwrap();
        let script = "CREATE FUNCTION hbase.any() CALLED ON NULL INPUT RETURNS boolean LANGUAGE lua AS 'return true';
            GRANT SELECT ON hbase.t TO ann";
        run_all(&admin, script).await;
        observe(&admin, "rule", "hbase.t", "function before_scan() error('not ' .. request.role) end").await;
        let hbase = hbase.serving(ann.session.clone());
        let refusal = hbase.open_scanner(TABLE, &filtered("CustomFilter('any')")).unwrap_err().to_string();
        assert!(refusal.contains("no EXECUTE"), "{refusal}");
        admin.run("GRANT EXECUTE ON FUNCTION hbase.any() TO ann").await;
        let scanner = hbase.open_scanner(TABLE, &filtered("CustomFilter('any')")).unwrap();
        admin.run("REVOKE EXECUTE ON FUNCTION hbase.any() FROM ann").await;
        assert!(hbase.next_rows(scanner, 1).await.unwrap_err().to_string().contains("no EXECUTE"));
        let scanner = hbase.open_scanner(TABLE, &Scan::default()).unwrap();
        assert!(hbase.next_rows(scanner, 1).await.unwrap_err().to_string().ends_with("not ann"));
    });
}
