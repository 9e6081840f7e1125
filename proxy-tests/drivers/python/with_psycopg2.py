"""psycopg2: the simple protocol only, with several writes in one string."""

import steps
from psycopg2.extras import execute_batch, execute_values
from psycopg2.pool import ThreadedConnectionPool

pool = ThreadedConnectionPool(3, 3, steps.URL)
for db in [pool.getconn() for _ in range(3)]:
    db.set_session(isolation_level="serializable", readonly=True)
    with db, db.cursor() as cursor:
        cursor.execute("select * from customers")
        assert [column.name for column in cursor.description] == steps.COLUMNS
    db.reset()
    pool.putconn(db)

db = pool.getconn()
with db, db.cursor("events") as stream:
    stream.execute("select * from events")
    assert sum(row[0] for row in stream) == steps.EVENT_TOTAL

cursor = db.cursor()
with db:
    cursor.execute(
        "update customers set name = %(name)s, tags = %(tags)s, balance = %(balance)s where id = 1",
        steps.RENAMED,
    )
    cursor.execute("savepoint second; update customers set name = 'Wrong' where id = 2; rollback to second")

with steps.fails_with("BS007"), db:
    cursor.execute("drop table events")

with steps.fails_with("BS004"), db:
    cursor.execute("select * from customers where id = %s", [3])
    steps.pause("read customer 3")
    cursor.execute("update customers set balance = 1 where id = %s", [3])

with db:
    cursor.execute("insert into orders (customer_id) values (%s) returning id", [1])
    (order,) = cursor.fetchone()
    execute_values(
        cursor, "insert into order_lines (order_id, sku) values %s", [(order, "tea"), (order, "jam")]
    )
    cursor.execute("delete from cart_items where id = %s", [1])
print("placed order", order)

with db:
    execute_batch(
        cursor, "update customers set tier = %s where id = %s", [("gold", n) for n in steps.TO_PROMOTE]
    )

with db:
    cursor.execute("set basalt.wait = 0")
with steps.fails_with("BS002") as caught, db:
    cursor.execute("delete from cart_items where id = %s", [2])
with db:
    cursor.execute("call basalt.apply(%s)", [steps.await_approval(caught)])
pool.closeall()
