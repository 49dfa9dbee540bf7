"""The dashboard's pages. Each one reads the user's choices, asks `api`, and shows the answer."""
