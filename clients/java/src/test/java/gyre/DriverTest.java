package gyre;

import static java.util.stream.Collectors.toSet;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.ProtocolVersion;
import com.datastax.oss.driver.api.core.cql.BatchStatement;
import com.datastax.oss.driver.api.core.cql.BatchType;
import com.datastax.oss.driver.api.core.cql.QueryTrace;
import com.datastax.oss.driver.api.core.cql.SimpleStatement;
import com.datastax.oss.driver.api.core.metadata.Node;
import com.datastax.oss.driver.api.core.metadata.NodeState;
import com.datastax.oss.driver.api.core.metadata.schema.ClusteringOrder;
import com.datastax.oss.driver.api.core.metadata.schema.KeyspaceMetadata;
import com.datastax.oss.driver.api.core.servererrors.UnauthorizedException;
import com.datastax.oss.driver.api.core.ssl.ProgrammaticSslEngineFactory;
import java.io.FileInputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** The Java driver, with default settings. */
class DriverTest {
  private static final List<String> CUSTOMERS =
      IntStream.range(0, 30).mapToObj(n -> "java-" + n).sorted().toList();

  private static CqlSession session;

  @BeforeAll
  static void connectAndWriteOrders() {
    session =
        CqlSession.builder()
            .addContactPoint(new InetSocketAddress(System.getenv("GYRE_HOST"), 9042))
            .withLocalDatacenter("datacenter1")
            .build();
    var insert =
        session.prepare(
            "INSERT INTO shop.orders (customer, number, status, tags, ship_to)"
                + " VALUES (?, 1, 'java', ?, ?)");
    var address = shop().getUserDefinedType("address").orElseThrow().newValue("Main", 7);
    var batch = BatchStatement.builder(BatchType.LOGGED);
    CUSTOMERS.forEach(name -> batch.addStatement(insert.bind(name, Set.of("a", "b"), address)));
    session.execute(batch.build());
  }

  @AfterAll
  static void close() {
    session.close();
  }

  private static KeyspaceMetadata shop() {
    return session.getMetadata().getKeyspace("shop").orElseThrow();
  }

  /** The nodes whose events name the index. */
  private static Set<InetAddress> sources(QueryTrace trace) {
    return trace.getEvents().stream()
        .filter(event -> event.getActivity().contains("by_status"))
        .map(event -> event.getSourceAddress().getAddress())
        .collect(toSet());
  }

  @Test
  void seesEveryNodeAndSpeaksVersion5() {
    var states = session.getMetadata().getNodes().values().stream().map(Node::getState).toList();
    assertEquals(List.of(NodeState.UP, NodeState.UP, NodeState.UP), states);
    assertEquals(ProtocolVersion.V5, session.getContext().getProtocolVersion());
  }

  @Test
  void readsBackTheBatchWithNamedValuesAndItsOwnKeyspace() {
    var select =
        SimpleStatement.newInstance(
                "SELECT * FROM orders WHERE customer = :who AND number = :which",
                Map.of("which", 1, "who", "java-0"))
            .setKeyspace("shop")
            .setCustomPayload(Map.of("note", ByteBuffer.allocate(3)));
    var row = session.execute(select).one();
    assertEquals(Set.of("a", "b"), row.getSet("tags", String.class));
    assertEquals(7, row.getUdtValue("ship_to").getInt("zip"));
  }

  @Test
  void choosesTheTimeOfItsQuery() {
    session.execute("INSERT INTO shop.orders (customer, number) VALUES ('java', 1) USING TTL 999");
    var select = SimpleStatement.newInstance("SELECT * FROM shop.orders WHERE customer = 'java'");
    assertNotNull(session.execute(select).one());
    var later = (int) Instant.now().plusSeconds(2000).getEpochSecond();
    assertNull(session.execute(select.setNowInSeconds(later)).one());
  }

  @Test
  void pages() {
    var select = session.prepare("SELECT customer FROM shop.orders WHERE status = ?");
    var rows = session.execute(select.bind("java").setPageSize(7));
    assertEquals(7, rows.getAvailableWithoutFetching());
    assertEquals(CUSTOMERS, rows.all().stream().map(row -> row.getString(0)).sorted().toList());
  }

  @Test
  void keyedIndexQueryGoesStraightToItsReplica() {
    var select = session.prepare("SELECT * FROM shop.orders WHERE customer = ? AND status = ?");
    for (var customer : CUSTOMERS) {
      var rows = session.execute(select.bind(customer, "java").setTracing(true));
      var trace = rows.getExecutionInfo().getQueryTrace();
      assertEquals(1, rows.all().size());
      assertEquals(Set.of(trace.getCoordinatorAddress().getAddress()), sources(trace));
    }
  }

  @Test
  void unkeyedIndexQueryIsTracedOnEveryNode() {
    var select = SimpleStatement.newInstance("SELECT * FROM shop.orders WHERE status = 'java'");
    var trace = session.execute(select.setTracing(true)).getExecutionInfo().getQueryTrace();
    assertEquals("3", trace.getParameters().get("nodes_touched"));
    assertEquals(3, sources(trace).size());
  }

  @Test
  void readsAndChangesTheSchema() {
    var orders = shop().getTable("orders").orElseThrow();
    assertEquals(Set.of(ClusteringOrder.DESC), Set.copyOf(orders.getClusteringColumns().values()));
    assertEquals("status", orders.getIndex("by_status").orElseThrow().getTarget());
    assertTrue(shop().describeWithChildren(false).contains("CREATE TABLE \"shop\".\"orders\""));

    var created = session.execute("CREATE TABLE shop.java_made (k int PRIMARY KEY)");
    assertTrue(created.getExecutionInfo().isSchemaInAgreement());
    assertTrue(shop().getTable("java_made").isPresent());
  }

  @Test
  void logsInToSecuredRing() throws Exception {
    var trusted = KeyStore.getInstance(KeyStore.getDefaultType());
    trusted.load(null);
    try (var pem = new FileInputStream(System.getenv("GYRE_CA"))) {
      var authority = CertificateFactory.getInstance("X.509").generateCertificate(pem);
      trusted.setCertificateEntry("gyre", authority);
    }
    var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
    trust.init(trusted);
    var tls = SSLContext.getInstance("TLS");
    tls.init(null, trust.getTrustManagers(), null);

    try (var secured =
        CqlSession.builder()
            .addContactPoint(new InetSocketAddress(System.getenv("GYRE_SECURED_HOST"), 9042))
            .withLocalDatacenter("datacenter1")
            .withSslEngineFactory(new ProgrammaticSslEngineFactory(tls, null, true))
            .withAuthCredentials("app", System.getenv("GYRE_PASSWORD"))
            .build()) {
      assertEquals("hello", secured.execute("SELECT note FROM vault.notes").one().getString(0));
      assertThrows(UnauthorizedException.class, () -> secured.execute("TRUNCATE vault.notes"));
    }
  }
}
