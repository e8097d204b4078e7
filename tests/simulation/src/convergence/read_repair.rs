//! What one QUORUM read has seen, every later one sees.

use gyre_model::Consistency::{All, Quorum};

use super::{NOTHING, pass, repair, ring, stop, write_to};
use crate::world::{recovered, simulate};

#[test]
fn a_deletion_that_one_read_has_seen_holds_for_the_next() {
    let deletions = [
        ("v", "DELETE FROM t WHERE k = 1 AND c = 5"),
        ("v", "DELETE v FROM t WHERE k = 1 AND c = 5"),
        ("v", "DELETE FROM t WHERE k = 1 AND c > 2 AND c < 8"),
        ("v", "DELETE FROM t WHERE k = 1"),
        ("v", "UPDATE t USING TTL 1 SET v = 8 WHERE k = 1 AND c = 5"),
        ("s", "DELETE s FROM t WHERE k = 1"),
        ("s", "DELETE FROM t WHERE k = 1"),
    ];
    let reads =
        ["WHERE k = 1", "WHERE k = 1 ORDER BY c DESC", "", "WHERE k = 1 AND c = 5", "WHERE c = 5 ALLOW FILTERING"];
    for (column, deletion) in deletions {
        for read in &reads[..if column == "s" { 3 } else { 5 }] {
            simulate(async {
                let (mut world, read) = (ring(false, false, "").await, format!("SELECT k FROM t {read}"));
                let row = if column == "s" { "k = 1" } else { "k = 1 AND c = 5" };
                write_to(&world, &[2], &format!("UPDATE t SET {column} = 7 WHERE {row}")).await;
                write_to(&world, &[0], deletion).await;
                stop(&mut world, 2).await;
                assert_eq!(world.client(1, Quorum).run(&read).await, NOTHING);
                world.start(2);
                stop(&mut world, 0).await;
                assert_eq!(world.client(1, Quorum).run(&read).await, NOTHING, "{read} after {deletion}");
            });
        }
    }
}

#[test]
fn replicas_that_agree_are_not_written_to_however_they_have_compacted() {
    simulate(async {
        let world = ring(false, false, "WITH gc_grace_seconds = 0").await;
        let client = world.client(0, All);
        for round in 0..2 {
            for key in 10 * round..10 * round + 10 {
                client.run(&format!("INSERT INTO t (k, c, v) VALUES ({key}, 1, null)")).await;
                client.run(&format!("UPDATE t USING TTL 1 SET s = 1 WHERE k = {key}")).await;
                client.run(&format!("DELETE FROM t WHERE k = {key} AND c > 3")).await;
                client.run(&format!("DELETE FROM t WHERE k = {key} AND c = 2")).await;
            }
            pass(2).await;
            if round == 0 {
                repair(&world).await;
            }
            client.run("ADMIN LOCAL COMPACT").await;
        }
        for node in 0..3 {
            let found = crate::world::Client::paged(&[world.client(node, Quorum)], "SELECT k FROM t", 3).await;
            assert_eq!(found.unwrap().len(), 20);
        }
        assert_eq!(recovered("read repaired"), 0);
    });
}
