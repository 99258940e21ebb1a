"""`fast` for graphs with graded spikes or one-to-one projections.

All layers lie in one row of tiles, each in (y, x, channel) order. A layer keeps what it sent on its last few ticks:
the values, and the count of those that are not 0. Where that count is 0, the values are stale and nothing reads them.
"""
