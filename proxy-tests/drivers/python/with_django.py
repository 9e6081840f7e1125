"""Django's ORM, on the models that its own inspectdb writes."""

import io
import os

import django
import steps
from django.conf import settings
from django.core.management import call_command
from django.db import connection, models, transaction

settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}},
    INSTALLED_APPS=["django.contrib.postgres"],
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    TIME_ZONE="Asia/Tokyo",
    USE_TZ=False,
)
django.setup()

source = io.StringIO()
call_command("inspectdb", stdout=source)
shop = {"__name__": "shop"}
exec(source.getvalue().replace("managed = False", "app_label = 'shop'"), shop)
Customers, Orders, OrderLines, CartItems, Events = (
    shop[name] for name in ["Customers", "Orders", "OrderLines", "CartItems", "Events"]
)
assert [field.name for field in Customers._meta.fields] == steps.COLUMNS
assert sum(event.id for event in Events.objects.iterator(chunk_size=500)) == steps.EVENT_TOTAL
assert [item.customer.id for item in CartItems.objects.select_related("customer").order_by("id")] == [1, 2]

with transaction.atomic():
    Customers.objects.update_or_create(id=1, defaults={**steps.RENAMED, "tags": '{new,"a,b"}'})
    with transaction.atomic():
        Customers.objects.filter(id=2).update(name="Wrong")
        transaction.set_rollback(True)

with steps.fails_with("BS007"), connection.cursor() as cursor:
    cursor.execute("drop table events")

third = Customers.objects.get(id=3)
steps.pause("read customer 3")
third.balance = 1
with steps.fails_with("BS004"):
    third.save(update_fields=["balance"])

with transaction.atomic():
    order = Orders.objects.create(customer_id=1, placed_at=models.functions.Now())
    OrderLines.objects.bulk_create([OrderLines(order=order, sku=sku) for sku in ["tea", "jam"]])
    CartItems.objects.get(id=1).delete()
print("placed order", order.id)

with transaction.atomic():
    for customer in Customers.objects.filter(id__in=steps.TO_PROMOTE):
        customer.tier = "gold"
        customer.save(update_fields=["tier"])

with connection.cursor() as cursor:
    cursor.execute("set basalt.wait = 0")
    with steps.fails_with("BS002") as caught:
        CartItems.objects.filter(id=2).delete()
    cursor.execute("call basalt.apply(%s)", [steps.await_approval(caught)])
