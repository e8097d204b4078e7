// Package clients tests the Go driver, with default settings unless a test is about a setting.
package clients

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

const customers = 30

type address struct {
	Street string `cql:"street"`
	Zip    int    `cql:"zip"`
}

func customer(n int) string { return fmt.Sprint("go-", n) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// connect also writes the orders, in one batch of prepared statements. A nil policy is the driver's default.
func connect(t *testing.T, policy gocql.HostSelectionPolicy) *gocql.Session {
	cluster := gocql.NewCluster(os.Getenv("GYRE_HOST"))
	cluster.Keyspace = "shop"
	cluster.PoolConfig.HostSelectionPolicy = policy
	session, err := cluster.CreateSession()
	check(t, err)
	t.Cleanup(session.Close)

	batch := session.Batch(gocql.LoggedBatch)
	for n := range customers {
		batch.Query("INSERT INTO orders (customer, number, status, tags, ship_to) VALUES (?, 1, 'go', ?, ?)",
			customer(n), []string{"a", "b"}, address{"Main", 7})
	}
	check(t, batch.Exec())
	return session
}

type tracer struct{ id []byte }

func (tr *tracer) Trace(id []byte) { tr.id = id }

// trace runs a query, and returns its coordinator and the nodes whose events name the index.
func trace(t *testing.T, session *gocql.Session, query *gocql.Query) (coordinator string, sources []string) {
	var tr tracer
	check(t, query.Trace(&tr).Exec())
	check(t, session.Query("SELECT coordinator FROM system_traces.sessions WHERE session_id = ?", tr.id).Scan(&coordinator))
	events := session.Query("SELECT activity, source FROM system_traces.events WHERE session_id = ?", tr.id).Iter()
	for activity, source := "", ""; events.Scan(&activity, &source); {
		if strings.Contains(activity, "by_status") && !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	check(t, events.Close())
	return coordinator, sources
}

func TestSeesEveryNode(t *testing.T) {
	hosts := connect(t, nil).GetHosts()
	expect(t, len(hosts), 3)
	for _, host := range hosts {
		expect(t, host.IsUp(), true)
	}
}

func TestReadsBackTheBatch(t *testing.T) {
	var tags []string
	var shipTo address
	check(t, connect(t, nil).Query("SELECT tags, ship_to FROM orders WHERE customer = ?", customer(0)).Scan(&tags, &shipTo))
	expect(t, strings.Join(tags, " "), "a b")
	expect(t, shipTo, address{"Main", 7})
}

func TestPages(t *testing.T) {
	rows := connect(t, nil).Query("SELECT customer FROM orders WHERE status = ?", "go").PageSize(7).Iter()
	expect(t, rows.NumRows(), 7)
	found := map[string]int{}
	for name := ""; rows.Scan(&name); {
		found[name]++
	}
	check(t, rows.Close())
	for n := range customers {
		expect(t, found[customer(n)], 1)
	}
}

// This driver routes by token only when told to.
func TestKeyedIndexQueryGoesStraightToItsReplica(t *testing.T) {
	session := connect(t, gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy()))
	for n := range customers {
		query := session.Query("SELECT number FROM orders WHERE customer = ? AND status = 'go'", customer(n))
		coordinator, sources := trace(t, session, query)
		expect(t, strings.Join(sources, " "), coordinator)
	}
}

func TestUnkeyedIndexQueryIsTracedOnEveryNode(t *testing.T) {
	session := connect(t, nil)
	_, sources := trace(t, session, session.Query("SELECT * FROM orders WHERE status = ?", "go"))
	expect(t, len(sources), 3)
}

func TestReadsAndChangesTheSchema(t *testing.T) {
	session := connect(t, nil)
	keyspace, err := session.KeyspaceMetadata("shop")
	check(t, err)
	orders := keyspace.Tables["orders"]
	expect(t, orders.PartitionKey[0].Name, "customer")
	expect(t, orders.ClusteringColumns[0].Order, gocql.DESC)
	expect(t, strings.Join(keyspace.UserTypes["address"].FieldNames, " "), "street zip")

	check(t, session.Query("CREATE TABLE go_made (k int PRIMARY KEY)").Exec())
	check(t, session.AwaitSchemaAgreement(t.Context()))
	check(t, session.Query("INSERT INTO go_made (k) VALUES (?)", 1).Exec())
}

func TestLogsInToASecuredRing(t *testing.T) {
	cluster := gocql.NewCluster(os.Getenv("GYRE_SECURED_HOST"))
	cluster.SslOpts = &gocql.SslOptions{CaPath: os.Getenv("GYRE_CA"), EnableHostVerification: true}
	cluster.Authenticator = gocql.PasswordAuthenticator{Username: "app", Password: os.Getenv("GYRE_PASSWORD")}
	session, err := cluster.CreateSession()
	check(t, err)
	defer session.Close()

	var note string
	check(t, session.Query("SELECT note FROM vault.notes").Scan(&note))
	expect(t, note, "hello")
	expect(t, strings.Contains(fmt.Sprint(session.Query("TRUNCATE vault.notes").Exec()), "no MODIFY permission"), true)
}
