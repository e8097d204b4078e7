package gyre;

import static org.apache.spark.sql.functions.sum;

import com.datastax.spark.connector.datasource.CassandraCatalog;
import org.apache.spark.sql.AnalysisException;
import org.apache.spark.sql.SparkSession;

/** Writes made-up orders, adds up each customer's paid ones, and writes the totals back. */
public final class Revenue {
  private static final String ORDERS = "gyre.spark_example.orders";
  private static final String REVENUE = "gyre.spark_example.revenue";

  private Revenue() {}

  /** Takes the address of a node. */
  public static void main(String[] args) throws AnalysisException {
    var settings =
        SparkSession.builder()
            .master("local[*]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.ui.enabled", false)
            .config("spark.log.level", "WARN")
            .config("spark.sql.catalog.gyre", CassandraCatalog.class.getName())
            .config("spark.cassandra.connection.host", args[0]);
    try (var spark = settings.getOrCreate()) {
      spark
          .range(100_000)
          .selectExpr(
              "id div 100 AS customer",
              "id % 100 AS number",
              "if(id % 10 = 0, 'paid', 'open') AS status",
              "id AS cents")
          .writeTo(ORDERS)
          .append();

      // Each task reads some token ranges.
      var orders = spark.table(ORDERS);
      System.out.printf("%d orders in %d tasks%n", orders.count(), orders.rdd().getNumPartitions());

      // The column has an index, so the plan lists this among its "Cassandra Filters".
      var paid = orders.where("status = 'paid'");
      paid.explain();

      paid.groupBy("customer").agg(sum("cents").as("cents")).writeTo(REVENUE).append();
      spark.table(REVENUE).selectExpr("count(*) AS customers", "sum(cents) AS cents").show();
    }
  }
}
