"""Series along dates or builds: their levels, their changes, and a verdict on the latest build."""
