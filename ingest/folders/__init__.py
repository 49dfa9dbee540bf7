"""Taking folders into studies: naming their files, following their changes, and the options that a study remembers."""
