"""What `openwater inspect` finds in a data set, and the page that shows it."""
