import java.io.IOException;
import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** JDBC: metadata, fetch sizes, batches, generated keys, and binary results from the fifth use. */
public final class Shop {
  private static final List<String> COLUMNS = List.of("id", "name", "tier", "tags", "balance");

  private final Connection db;

  private Shop(Connection db) {
    this.db = db;
  }

  public static void main(String[] arguments) throws SQLException, IOException {
    // With autosave the driver puts simple queries between Execute and Sync.
    String url = System.getenv("JDBC_DATABASE_URL") + "&autosave=always&currentSchema=public";
    try (Connection db = DriverManager.getConnection(url)) {
      check(db.isValid(5));
      db.setAutoCommit(false);
      Shop shop = new Shop(db);
      shop.read();
      shop.rename();
      shop.beRefused();
      shop.checkOut();
      shop.promote();
      shop.applyLater();
    }
  }

  private void read() throws SQLException {
    List<String> reflected = new ArrayList<>();
    ResultSet columns = db.getMetaData().getColumns(null, "public", "customers", null);
    while (columns.next()) {
      reflected.add(columns.getString("COLUMN_NAME"));
    }
    check(reflected.equals(COLUMNS));
    check(db.getMetaData().getPrimaryKeys(null, "public", "orders").next());
    check(db.getMetaData().getImportedKeys(null, "public", "orders").next());

    for (int id = 1; id <= 8; id++) {
      ResultSet customer = prepare("select * from customers where id = ?", id).executeQuery();
      check(customer.next() && customer.getInt("id") == id);
      check(customer.getMetaData().getColumnCount() == COLUMNS.size());
    }
    PreparedStatement stream = prepare("select * from events");
    stream.setFetchSize(500);
    long total = 0;
    for (ResultSet events = stream.executeQuery(); events.next(); ) {
      total += events.getInt(1);
    }
    check(total == 5000L * 5001 / 2);
    db.commit();
  }

  private void rename() throws SQLException {
    String sql = "update customers set name = ?, tags = ?, balance = ? where id = 1";
    prepare(sql, "Zo\u00eb", new String[] {"new", "a,b"}, new BigDecimal("12.5")).executeUpdate();
    Savepoint second = db.setSavepoint();
    prepare("update customers set name = 'Wrong' where id = 2").executeUpdate();
    db.rollback(second);
    db.commit();
  }

  private void beRefused() throws SQLException, IOException {
    failsWith("BS007", () -> prepare("drop table events").execute());
    prepare("select * from customers where id = ?", 3).executeQuery();
    pause("read customer 3");
    failsWith("BS004", () -> prepare("update customers set balance = 1 where id = ?", 3).execute());
    db.commit();
  }

  private void checkOut() throws SQLException {
    Statement place = db.createStatement();
    place.executeUpdate("insert into orders (customer_id) values (1)", Statement.RETURN_GENERATED_KEYS);
    ResultSet keys = place.getGeneratedKeys();
    check(keys.next());
    int order = keys.getInt("id");
    for (String sku : List.of("tea", "jam")) {
      prepare("insert into order_lines (order_id, sku) values (?, ?)", order, sku).executeUpdate();
    }
    prepare("delete from cart_items where id = ?", 1).executeUpdate();
    db.commit();
    System.out.println("placed order " + order);
  }

  private void promote() throws SQLException {
    PreparedStatement promote = prepare("update customers set tier = 'gold' where id = ?");
    for (int id = 11; id <= 50; id++) {
      promote.setInt(1, id);
      promote.addBatch();
    }
    promote.executeBatch();
    db.commit();
  }

  private void applyLater() throws SQLException, IOException {
    db.setAutoCommit(true);
    prepare("set basalt.wait = 0").execute();
    SQLException held = failsWith("BS002", () -> prepare("delete from cart_items where id = ?", 2).execute());
    Matcher link = Pattern.compile("/approvals/([0-9a-f-]+)#s=").matcher(held.getMessage());
    check(link.find());
    pause("held as " + link.group(1));
    prepare("call basalt.apply(?)", UUID.fromString(link.group(1))).execute();
  }

  private PreparedStatement prepare(String sql, Object... values) throws SQLException {
    PreparedStatement statement = db.prepareStatement(sql);
    statement.closeOnCompletion();
    for (int index = 0; index < values.length; index++) {
      statement.setObject(index + 1, values[index]);
    }
    return statement;
  }

  private interface Step {
    void run() throws SQLException;
  }

  private static SQLException failsWith(String sqlState, Step step) throws SQLException {
    try {
      step.run();
    } catch (SQLException error) {
      if (sqlState.equals(error.getSQLState())) {
        return error;
      }
      throw error;
    }
    throw new AssertionError("expected " + sqlState);
  }

  /** Hands over to the test, and returns when it has done its part. */
  private static void pause(String message) throws IOException {
    System.out.println(message);
    check(System.in.read() == '\n');
  }

  private static void check(boolean holds) {
    if (!holds) {
      throw new AssertionError();
    }
  }
}
