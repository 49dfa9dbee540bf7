"""Reports as HTML and Markdown files."""
