"""The Streamlit pages and their shared widgets: wiring, no arithmetic."""
