"""The forms and dialogs of the Upload and Data pages."""
