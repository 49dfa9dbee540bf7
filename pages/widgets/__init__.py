"""What the pages are built from: URL state, the sidebar, chart display, forms and dialogs."""
