"""A shop that reports to CAT, and runs until it is killed."""

import os
import signal
import sys

import cat

# The SDK's C library keeps its files at fixed paths under /data, so it is given a root of its own.
os.chroot(sys.argv[1])
cat.init("python-shop")

for i in range(50):
    with cat.Transaction("URL", "/商品") as page:
        with cat.Transaction("SQL", "items.find"):
            cat.log_event("Cart", "view")
        if i % 10 == 0:
            page.set_status("500")

with cat.Transaction("URL", "/buy") as page:
    cat.metric("orders").count(3)
    cat.log_error("SoldOut", "sold out")
    page.set_status("409")

signal.pause()
