"""A plug-in that adds the peers which exist only in Python, as baselines. See docs/peers.md.

fusekit run configs/peers_rows.json --plugin bench/peers.py
"""

from providers import products, rows, rwkv7  # noqa: F401 (each declares its peers)
