//! DDL and DESCRIBE on a schema alone, with no nodes.

use gyre_cql::ast::Statement;
use gyre_model::access::Caller;
use gyre_model::schema::IndexScope;
use gyre_model::{Table, Timestamp};
use gyre_ring::{Member, NodeId};
use uuid::Uuid;

use super::*;
use crate::describe::Element;

const KEYSPACE: &str = "CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy'};";

struct Fixture {
    metadata: Metadata,
    cluster_scope: IndexScope,
}

impl Fixture {
    /// With a node in each of the datacenters `east` and `west`.
    fn after(script: &str) -> Self {
        let member = |(datacenter, nth): (&str, u8)| Member {
            id: NodeId(Uuid::from_u128(nth.into())),
            name: format!("n{nth}"),
            address: [127, 0, 0, nth].into(),
            cql_port: 9042,
            peer_port: 7000,
            datacenter: datacenter.into(),
            rack: "rack1".into(),
            tokens: vec![gyre_model::Token(nth.into())],
        };
        let members = [("east", 1), ("west", 2)].map(member).into();
        let found = Change::Found { cluster_name: "test".into(), cluster_id: Uuid::nil(), members };
        let mut fixture =
            Self { metadata: Metadata::default().apply(found).unwrap(), cluster_scope: IndexScope::Cluster };
        fixture.run(script).unwrap();
        fixture
    }

    fn run(&mut self, script: &str) -> Result<(), Error> {
        for piece in gyre_cql::script::split(script) {
            let Statement::Define(definition) = gyre_cql::parse(piece.text)?.statement else { panic!("{piece:?}") };
            let (based_on, version) = (self.metadata.schema.version, Uuid::from_u128(self.metadata.epoch.0.into()));
            let mut draft = Draft {
                metadata: &self.metadata,
                system: &Default::default(),
                keyspace_in_use: Some("ks"),
                default_index_scope: self.cluster_scope,
                now: Timestamp(5_000_000),
                new_uuid: version,
                evaluate: &|_, _, _| unreachable!("no aggregate is created here"),
                call: &|_, _| unreachable!("no aggregate is created here"),
                edits: Vec::new(),
                warnings: Vec::new(),
            };
            draft.define(&definition)?;
            self.metadata = self
                .metadata
                .apply(Change::Schema { based_on, version, edits: draft.edits, author: Caller::Unchecked })
                .unwrap();
        }
        Ok(())
    }

    fn table(&self, name: &str) -> &Table {
        self.metadata.schema.table("ks", name).unwrap()
    }

    fn described(&self, with_internals: bool) -> String {
        let elements = self.metadata.schema.keyspaces.values().flat_map(Element::all_of);
        elements.map(|element| element.statement(with_internals, self.cluster_scope) + "\n").collect()
    }
}

#[test]
fn what_describe_gives_recreates_the_schema() {
    let original = Fixture::after(
        r#"CREATE KEYSPACE ks WITH replication = {'class': 'NetworkTopologyStrategy', 'east': 1} AND durable_writes = false;
        CREATE TYPE "int" (z int, "select" list<text>);
        CREATE TYPE "a; ""b""" (inner map<text, frozen<"int">>);
        CREATE TYPE a (x tuple<"a; ""b""", vector<float, 2>>);
        CREATE TABLE "Table" ("from" int, "b c" frozen<"int">, d text, e int, s frozen<a> STATIC, m map<text, int>, v text,
            gone set<int>, back text, PRIMARY KEY (("from", "b c"), d, e)) WITH CLUSTERING ORDER BY (d DESC)
            AND comment = '''; DROP TABLE t; */ --' AND bloom_filter_fp_chance = 0.0001 AND gc_grace_seconds = 5
            AND compaction = {'class': 'LeveledCompactionStrategy', 'enabled': false, 'min_threshold': 7}
            AND compression = {'class': 'ZstdCompressor', 'chunk_length_in_kb': 64} AND read_repair = 'none';
        ALTER TABLE "Table" DROP (gone, back);
        ALTER TABLE "Table" ADD back blob;
        CREATE INDEX ON "Table" (entries(m));
        CREATE INDEX z ON "Table" (v) USING 'sai' WITH OPTIONS = {'case_sensitive': false};
        ALTER KEYSPACE ks WITH default_index_scope = 'partition';
        CREATE INDEX y ON "Table" (v) USING 'sasi' WITH OPTIONS = {'mode': 'CONTAINS', 'case_sensitive': false,
            'analyzer_class': 'org.apache.cassandra.index.sasi.analyzer.NonTokenizingAnalyzer'};
        CREATE TABLE hits (k int PRIMARY KEY, n counter) WITH compression = {'enabled': false};"#,
    );
    for with_internals in [false, true] {
        let copy = Fixture::after(&original.described(with_internals));
        assert_eq!(copy.described(with_internals), original.described(with_internals));
        let [before, after] = [&original, &copy].map(|fixture| {
            let (keyspace, table) = (&fixture.metadata.schema.keyspaces["ks"], fixture.table("Table"));
            let columns =
                table.columns().iter().map(|column| (&column.name, &column.cql_type, column.kind, column.descending));
            let indexes = table
                .indexes
                .iter()
                .map(|index| (&index.name, index.kind, index.partition_scoped, &index.terms.analyzer));
            let options = gyre_model::schema::TableOptions { given: Default::default(), ..table.options.clone() };
            (&keyspace.settings, &keyspace.types, Vec::from_iter(columns), Vec::from_iter(indexes), options)
        });
        assert_eq!(before, after);
    }
}

#[test]
fn options_with_an_effect_are_set_and_can_be_unset() {
    let mut fixture = Fixture::after(KEYSPACE);
    let effects = |fixture: &Fixture| {
        let options = &fixture.table("t").options;
        (
            options.compressed,
            options.block_bytes,
            options.auto_compaction,
            options.compaction_threshold,
            options.read_repair,
        )
    };
    let create = "CREATE TABLE t (k int PRIMARY KEY) WITH compression = {'class': 'NoopCompressor', 'chunk_length_in_kb': 16}
        AND compaction = {'class': 'SizeTieredCompactionStrategy', 'enabled': 'FALSE', 'min_threshold': 9} AND read_repair = 'NONE'";
    fixture.run(create).unwrap();
    assert_eq!(effects(&fixture), (false, 16_384, false, 9, false));
    fixture.run("ALTER TABLE t WITH compression = {'class': 'LZ4Compressor'} AND compaction = {'class': 'UnifiedCompactionStrategy'}").unwrap();
    assert_eq!(effects(&fixture), (true, 4096, true, 4, false));
}

#[test]
fn replication_factor_stands_for_the_datacenters_that_have_no_factor() {
    let mut fixture = Fixture::after(KEYSPACE);
    let mut alter = |entries: &str| {
        fixture
            .run(&format!("ALTER KEYSPACE ks WITH replication = {{'class': 'NetworkTopologyStrategy', {entries}}}"))
            .unwrap();
        format!("{:?}", fixture.metadata.schema.keyspaces["ks"].settings.replication.factors())
    };
    assert_eq!(alter("'replication_factor': 3, 'west': 0"), r#"{"east": "3"}"#);
    assert_eq!(alter("'replication_factor': 2"), r#"{"east": "3", "west": "2"}"#);
    assert_eq!(alter("'west': 1"), r#"{"west": "1"}"#);
}

#[test]
fn an_index_takes_its_scope_from_itself_then_its_keyspace_then_the_cluster() {
    let mut fixture = Fixture::after(KEYSPACE);
    fixture.cluster_scope = IndexScope::Partition;
    let script = "CREATE TABLE t (k int PRIMARY KEY, a int, b int, c int);
        CREATE INDEX ON t (a);
        CREATE INDEX ON t (b) WITH OPTIONS = {'scope': 'cluster'};
        ALTER KEYSPACE ks WITH default_index_scope = 'cluster';
        CREATE INDEX ON t (c)";
    fixture.run(script).unwrap();
    assert_eq!(
        Vec::from_iter(fixture.table("t").indexes.iter().map(|index| index.partition_scoped)),
        [true, false, false]
    );
}

#[test]
fn types_that_nest_or_expand_past_the_limits_are_refused() {
    let chain = |fields: &str| {
        let link =
            |nth: usize| format!("CREATE TYPE u{nth} ({});", fields.replace('_', &format!("frozen<u{}>", nth - 1)));
        let script = format!("CREATE TYPE u0 (a int); {}", (1..100).map(link).collect::<String>());
        let mut fixture = Fixture::after(KEYSPACE);
        (fixture.run(&script).unwrap_err().to_string(), fixture)
    };
    let (message, mut deep) = chain("a _");
    assert!(message.contains("at most 64 deep"), "{message}");
    assert!(deep.run("ALTER TYPE u0 ADD b list<int>").unwrap_err().to_string().contains("at most 64 deep"));
    let (message, _) = chain("a _, b _, c _");
    assert!(message.contains("at most 32768 columns, fields and elements"), "{message}");

    let columns: String = (0..4096).map(|nth| format!(", c{nth} int")).collect();
    let message = deep.run(&format!("CREATE TABLE t (k int PRIMARY KEY{columns})")).unwrap_err().to_string();
    assert!(message.contains("at most 4096 columns"), "{message}");
}
