"""psycopg 3: binary values, pipelines and statements that it prepares by itself."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import steps


def name_of(customer):
    with psycopg.connect(steps.URL) as connection:
        return connection.execute("select name from customers where id = %s", [customer]).fetchone()[0]


with ThreadPoolExecutor(4) as pool:
    assert list(pool.map(name_of, range(1, 9))) == [f"Customer {n}" for n in range(1, 9)]

with psycopg.connect(steps.URL) as db:
    assert [
        column.name for column in db.execute("select * from customers", binary=True).description
    ] == steps.COLUMNS
    assert psycopg.types.enum.EnumInfo.fetch(db, "tier").labels == ["basic", "gold"]
    with db.cursor("events") as cursor:
        cursor.itersize = 1000
        assert (
            sum(row[0] for row in cursor.execute("select * from events where id > %s", [0]))
            == steps.EVENT_TOTAL
        )
    db.commit()

    with db.transaction():
        db.execute(
            "update customers set name = %(name)b, tags = %(tags)b, balance = %(balance)b where id = 1",
            steps.RENAMED,
        )
        with db.transaction():
            db.execute("update customers set name = 'Wrong' where id = 2")
            raise psycopg.Rollback

    with steps.fails_with("BS007"), db.transaction():
        db.execute("drop table events")

    with steps.fails_with("BS004"), db.transaction():
        db.execute("select * from customers where id = %s", [3], prepare=True).fetchone()
        steps.pause("read customer 3")
        db.execute("update customers set balance = 1 where id = %s", [3])

    with db.pipeline(), db.transaction():
        (order,) = db.execute("insert into orders (customer_id) values (%s) returning id", [1]).fetchone()
        for sku in ["tea", "jam"]:
            db.execute("insert into order_lines (order_id, sku) values (%s, %s)", [order, sku])
        db.execute("delete from cart_items where id = %s", [1])
    print("placed order", order)

    db.cursor().executemany(
        "update customers set tier = %s where id = %s", [("gold", n) for n in steps.TO_PROMOTE]
    )
    db.execute("select 1")
    db.commit()

    db.execute("set basalt.wait = 0")
    db.commit()
    with steps.fails_with("BS002") as caught:
        db.execute("delete from cart_items where id = %s", [2])
        db.commit()
    db.execute("call basalt.apply(%s)", [steps.await_approval(caught)])
