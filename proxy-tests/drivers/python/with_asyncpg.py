"""asyncpg: binary both ways, Flush before Bind, portals, and a pool that resets its connections."""

import asyncio
from contextlib import suppress

import asyncpg
import steps


async def main():
    # No URL: it reads the PG* variables.
    async with asyncpg.create_pool(min_size=1, max_size=3) as pool:
        rows = await asyncio.gather(
            *(pool.fetchrow("select * from customers where id = $1", n) for n in range(1, 9))
        )
        assert [list(row.keys()) for row in rows] == [steps.COLUMNS] * 8
        assert await pool.fetchval("select $1::tier[]", ["gold"]) == ["gold"]
        async with pool.acquire() as db:
            await work(db)


async def work(db):
    async with db.transaction(isolation="repeatable_read", readonly=True):
        assert (
            sum([row["id"] async for row in db.cursor("select * from events", prefetch=500)])
            == steps.EVENT_TOTAL
        )

    async with db.transaction():
        await db.execute(
            "update customers set name = $1, tags = $2, balance = $3 where id = 1", *steps.RENAMED.values()
        )
        with suppress(LookupError):
            async with db.transaction():
                await db.execute("update customers set name = 'Wrong' where id = 2")
                raise LookupError

    with steps.fails_with("BS007"):
        await db.execute("drop table events")

    await db.fetchrow("select * from customers where id = $1", 3)
    steps.pause("read customer 3")
    with steps.fails_with("BS004"):
        await db.execute("update customers set balance = 1 where id = $1", 3)

    async with db.transaction():
        order = await db.fetchval("insert into orders (customer_id) values ($1) returning id", 1)
        await db.executemany(
            "insert into order_lines (order_id, sku) values ($1, $2)", [(order, "tea"), (order, "jam")]
        )
        await db.execute("delete from cart_items where id = $1", 1)
    print("placed order", order)

    # One implicit transaction, which ends at the Sync.
    await db.executemany(
        "update customers set tier = $1 where id = $2", [("gold", n) for n in steps.TO_PROMOTE]
    )

    await db.execute("set basalt.wait = 0")
    with steps.fails_with("BS002") as caught:
        await db.fetchval("delete from cart_items where id = $1 returning sku", 2)
    await db.execute("call basalt.apply($1)", steps.await_approval(caught))


asyncio.run(main())
