"""What a tune needs to know of machines and engines: its candidates, which of them cannot fit, and how to run one."""
