"""SQLAlchemy's ORM on classes that it reflects, over the driver named in the first argument."""

import asyncio
import sys

import steps
from sqlalchemy import make_url, select, text
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.ext.automap import automap_base
from sqlalchemy.orm import Session


def work(connection):
    base = automap_base()
    base.prepare(autoload_with=connection)
    connection.commit()
    tables = base.classes
    assert tables.customers.__table__.columns.keys() == steps.COLUMNS
    session = Session(connection)

    with session.begin():
        events = session.scalars(select(tables.events).execution_options(yield_per=500))
        assert sum(event.id for event in events) == steps.EVENT_TOTAL

    with session.begin():
        first = session.get(tables.customers, 1, with_for_update=True)
        for column, value in steps.RENAMED.items():
            setattr(first, column, value)
        savepoint = session.begin_nested()
        session.get(tables.customers, 2).name = "Wrong"
        session.flush()
        savepoint.rollback()

    with steps.fails_with("BS007"), session.begin():
        session.execute(text("drop table events"))

    with steps.fails_with("BS004"), session.begin():
        third = session.get(tables.customers, 3)
        steps.pause("read customer 3")
        third.balance = 1

    with session.begin():
        order = tables.orders(
            customer_id=1, order_lines_collection=[tables.order_lines(sku=sku) for sku in ["tea", "jam"]]
        )
        session.add(order)
        session.delete(session.get(tables.cart_items, 1))
        session.flush()
        order_id, line_ids = order.id, {line.id for line in order.order_lines_collection}
    with session.begin():
        assert {line.id for line in order.order_lines_collection} == line_ids
    print("placed order", order_id)

    with session.begin():
        for customer in session.scalars(
            select(tables.customers).where(tables.customers.id.in_(steps.TO_PROMOTE))
        ):
            customer.tier = "gold"

    with session.begin():
        session.execute(text("set basalt.wait = 0"))
    with steps.fails_with("BS002") as caught, session.begin():
        session.delete(session.get(tables.cart_items, 2))
    connection.rollback()
    with session.begin():
        session.execute(text("call basalt.apply(:id)"), {"id": steps.await_approval(caught)})


async def main():
    engine = create_async_engine(
        make_url(steps.URL).set(drivername=f"postgresql+{sys.argv[1]}"), pool_pre_ping=True
    )
    async with engine.connect() as connection:
        assert await connection.scalar(text("select count(*) from customers")) == 100
    async with engine.connect() as connection:
        await connection.run_sync(work)
    await engine.dispose()


asyncio.run(main())
