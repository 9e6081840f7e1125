"""pandas: a table by name, a query in chunks, and rows appended once they are approved."""

import pandas as pd
import steps
from sqlalchemy import create_engine

engine = create_engine(steps.URL)
customers = pd.read_sql("customers", engine)
assert list(customers.columns) == steps.COLUMNS

with engine.connect().execution_options(stream_results=True) as connection:
    chunks = pd.read_sql("select * from events", connection, chunksize=1000)
    assert sum(chunk["id"].sum() for chunk in chunks) == steps.EVENT_TOTAL

chosen = customers[customers["id"].isin(steps.TO_PROMOTE)]
samples = pd.DataFrame({"id": chosen["id"], "customer_id": chosen["id"], "sku": "sample"})
samples.to_sql("cart_items", engine, if_exists="append", index=False)
